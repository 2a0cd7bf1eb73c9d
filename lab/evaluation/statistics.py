"""Means, intervals and paired differences. The unit of sampling is the world."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from ...engine.arrays import Array
from .meter import Value, as_number

CONFIDENCE = 0.95
ROUNDING = 1e-12  # relative to the values, a smaller difference is none


@dataclass(frozen=True)
class Sample:
    """One measure of one policy, with a value for each world."""

    values: Sequence[Value]

    def summary(self) -> dict[str, Any]:
        per_seed = [as_number(value) for value in self.values]
        known = [number for number in per_seed if number is not None]
        mean, interval = _estimate(self.terms())
        summary: dict[str, Any] = {
            "mean": mean,
            "sd": float(np.std(known, ddof=1)) if len(known) > 1 else None,
            "interval": interval,
            "per_seed": per_seed,
        }
        if pooled := self._pooled():
            summary |= {"hits": pooled[0], "tries": pooled[1]}
            summary["mean"] = as_number(pooled)  # the same, without the rounding
            if interval and (below_above := self._luck()):
                summary["interval"] = _widened(interval, summary["mean"], *below_above)
        return summary

    def minus(self, other: "Sample") -> dict[str, Any] | None:
        """The difference, world by world; None if no world has both values."""
        mine = self.terms()
        mean, interval = _estimate(mine - other.terms())
        if mean is None:
            return None
        if interval and (my_luck := self._luck()) and (their_luck := other._luck()):
            below, above = map(math.hypot, my_luck, reversed(their_luck))  # Newcombe's interval
            interval = _widened(interval, mean, below, above)
        slack = ROUNDING * float(np.nanmax(np.abs(mine)))
        separate = interval and (interval[0] > slack or interval[1] < -slack)
        return {"mean": mean, "interval": interval, "separate": separate}

    def terms(self) -> Array:
        """A number per world, or NaN, whose mean is the estimate and whose spread gives its error.

        For a pooled share, these are the terms of the ratio's linear approximation.
        """
        pooled = self._pooled()
        if not pooled or not pooled[1]:
            return np.array([as_number(value) for value in self.values], float)
        hits, tries = np.array([v if isinstance(v, tuple) else (0, 0) for v in self.values]).T
        ratio = pooled[0] / pooled[1]
        return np.asarray(ratio + (hits - ratio * tries) / tries.mean())

    def _luck(self) -> tuple[float, float] | None:
        """How far Wilson's interval reaches below and above a pooled share.

        Six hits in six tries do not vary between worlds, yet say little.
        """
        hits, tries = self._pooled() or (0, 0)
        if not (tries > 0 and 0 <= hits <= tries):
            return None
        z = float(ndtri((1 + CONFIDENCE) / 2))
        middle = (hits + z * z / 2) / (tries + z * z)
        reach = z * math.sqrt(hits * (tries - hits) / tries + z * z / 4) / (tries + z * z)
        return hits / tries - (middle - reach), middle + reach - hits / tries

    def _pooled(self) -> tuple[float, float] | None:
        pairs = [value for value in self.values if isinstance(value, tuple)]
        return (sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)) if pairs else None


def _estimate(terms: Array) -> tuple[float | None, list[float] | None]:
    """The mean, and Student's interval around it."""
    terms = terms[~np.isnan(terms)]
    count = len(terms)
    if count < 2:
        return (float(terms[0]) if count else None), None
    mean = math.fsum(terms) / count
    reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * terms.std(ddof=1) / math.sqrt(count))
    return mean, [mean - reach, mean + reach]


def _widened(interval: list[float], mean: float, below: float, above: float) -> list[float]:
    return [min(interval[0], mean - below), max(interval[1], mean + above)]
