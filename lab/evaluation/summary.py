"""Turns runs into the plain data that `eval --json` prints and the report is drawn from."""

import hashlib
import json
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from ... import __version__
from ...scenarios.scenario import Scenario
from .meter import Run, Tables, Values
from .statistics import Sample

FORMAT = 1
# A measure is marked where a policy cannot be told from one of these.
BASELINES = ("random", "untrained")


def summarise(
    runs: Mapping[str, Sequence[Run]], rivals: Callable[[str], list[str]], ticks: list[int]
) -> dict[str, Any]:
    """`runs` has the same seeds for each policy; `ticks` are those of the curves' points."""

    def compare(read: Callable[[Run], Values]) -> dict[str, Any]:
        return _compare({name: list(map(read, each)) for name, each in runs.items()}, rivals)

    first = next(iter(runs.values()))[0]
    return {
        "policies": compare(lambda run: run.values),
        "teams": {team: compare(lambda run: run.teams[team]) for team in first.teams},  # noqa: B023
        "groups": {name: compare(lambda run: run.groups[name]) for name in first.groups},  # noqa: B023
        "curves": {name: _curves(each, ticks) for name, each in runs.items()},
        "tables": {name: _sum_tables(run.tables for run in each) for name, each in runs.items()},
        "state_hashes": {name: [run.state_hash for run in each] for name, each in runs.items()},
    }


def samples_of(worlds: Sequence[Values]) -> dict[str, Sample]:
    """By measure."""
    names = dict.fromkeys(name for values in worlds for name in values)
    return {name: Sample([values.get(name) for values in worlds]) for name in names}


def stamp(settings: Mapping[str, Any], mods: Any, policies: Any) -> dict[str, Any]:
    """What a result depends on, besides its seeds."""
    return {
        "versions": {
            "terrarium": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in ("numpy", "numba")},
        },
        "settings_hash": digest(settings),
        "settings": settings,
        "mods": mods,
        "policies": policies,
    }


def mod_stamps(scenario: Scenario) -> list[dict[str, str]]:
    return [{"name": mod.name, "origin": mod.origin, "hash": mod.hash} for mod in scenario.mods]


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def _compare(
    values: Mapping[str, Sequence[Values]], rivals: Callable[[str], list[str]]
) -> dict[str, Any]:
    samples = {name: samples_of(worlds) for name, worlds in values.items()}
    result: dict[str, Any] = {}
    for name, measures in samples.items():
        result[name], others = {}, rivals(name)
        for measure, sample in measures.items():
            versus = {
                other: difference
                for other in others
                if measure in samples[other]
                and (difference := sample.minus(samples[other][measure]))
            }
            alike = [base for base in BASELINES if versus.get(base, {}).get("separate") is False]
            comparisons = {"versus": versus, "not_separate_from": alike} if others else {}
            result[name][measure] = sample.summary() | comparisons
    return result


def _curves(runs: Sequence[Run], ticks: list[int]) -> dict[str, Any]:
    """Each point is over the worlds that have a value there, so not over those that have ended."""
    curves = {}
    for name in dict.fromkeys(name for run in runs for name in run.curves):
        points = np.full((len(runs), len(ticks)), np.nan)
        for row, run in zip(points, runs, strict=True):
            curve = run.curves.get(name, row[:0])
            row[: len(curve)] = curve
        known = np.isfinite(points).any(0)
        points = np.where(np.isfinite(points), points, np.nan)[:, known]
        curves[name] = {
            "ticks": np.array(ticks)[known].tolist(),
            "mean": np.nanmean(points, 0).tolist(),
            "lowest": np.nanmin(points, 0).tolist(),
            "highest": np.nanmax(points, 0).tolist(),
        }
    return curves


def _sum_tables(each: Iterable[Tables]) -> Tables:
    total: Tables = {}
    for tables in each:
        for title, rows in tables.items():
            for label, counts in rows.items():
                row = total.setdefault(title, {}).setdefault(label, {})
                for column, count in counts.items():
                    row[column] = row.get(column, 0) + count
    return total
