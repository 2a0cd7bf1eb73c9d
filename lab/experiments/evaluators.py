"""Evaluators score what a system did with a problem. A registered one is a benchmark."""

import contextlib
import inspect
import math
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from ...engine.arrays import Array
from ...engine.blueprint import Blueprint
from ...engine.errors import TerrariumError, unknown
from ...engine.history import EVENT
from ...engine.offers import EVERYWHERE, offer
from ...replays.steps import TIMED_EVENT
from ...scenarios.scenario import Scenario
from ..evaluation.frame import Frame
from ..evaluation.meter import as_number
from .problems import Problem
from .user_code import awaited, blaming

CATEGORY = "benchmark"  # in a blueprint's registry
SURVIVAL_WORLDS = Path(__file__).with_name("survival.jsonl")  # for an evaluator without its own

Kind = TypeVar("Kind", bound=type["BaseEvaluator"])


class BaseEvaluator:
    """Subclass it and write `evaluate`, or only `verify_answer`."""

    scores_worlds: ClassVar[bool] = False  # if so, it also adds measures to `eval` and `sweep`
    # `register_benchmark` sets these two.
    normalization_keys: ClassVar[Mapping[str, str]] = {}
    problems: ClassVar[Path | None] = None

    def __init__(self, name: str = "", config: Mapping[str, Any] | None = None) -> None:
        self.name = name or type(self).__name__
        self.config = dict(config or {})

    def evaluate(self, problem: Problem, run_result: dict[str, Any]) -> dict[str, Any]:
        """Return at least "final_answer" and "score". Any other numbers are averaged too."""
        answer = run_result["final_answer"]
        return {"final_answer": answer, "score": self.verify_answer(answer, problem["solution"])}

    def verify_answer(self, prediction: Any, reference: Any) -> bool:
        """Equal as numbers, or as text apart from case, spacing and a final full stop."""
        return prediction is not None and _comparable(prediction) == _comparable(reference)


class _Survival(BaseEvaluator):
    """The share of founders alive at the end."""

    scores_worlds = True
    _BESIDE = ("standing_food", "sitting_at_water", "food_directed_movement", "action_entropy")

    def evaluate(self, problem: Problem, run_result: dict[str, Any]) -> dict[str, Any]:
        measures = run_result["measures"]
        beside = {name: measures[name] for name in self._BESIDE}
        return {"final_answer": run_result["final_answer"], "score": measures["survival"], **beside}


BUILT_IN: dict[str, type[BaseEvaluator]] = {"survival": _Survival, "exact": BaseEvaluator}


def register_benchmark(
    name: str,
    normalization_keys: Mapping[str, str] | None = None,
    problems: str | Path | None = None,
) -> Callable[[Kind], Kind]:
    """A class decorator that offers an evaluator under `name`.

    `normalization_keys` maps standard fields to the data set's own. `problems` is its usual
    JSON Lines file, relative to the file that defines the class.
    """
    if not isinstance(name, str):
        raise TerrariumError('Give the benchmark a name: @register_benchmark(name="…").')
    if name in BUILT_IN:
        raise _taken(name)

    def register(cls: Kind) -> Kind:
        if not (isinstance(cls, type) and issubclass(cls, BaseEvaluator)):
            raise TerrariumError(f"The benchmark {name!r} must be a subclass of BaseEvaluator.")
        # A subclass, so that one evaluator can serve several data sets.
        own: dict[str, Any] = {"__module__": cls.__module__}
        if normalization_keys is not None:
            own["normalization_keys"] = dict(normalization_keys)
        if problems is not None:
            source = getattr(inspect.getmodule(cls), "__file__", "")
            own["problems"] = Path(source).parent / problems
        offer(CATEGORY, name, type(cls.__name__, (cls,), own))
        return cls

    return register


def unregister_benchmark(name: str) -> None:
    """Free a name that was registered outside any mod, so that a cell can be run again."""
    EVERYWHERE.pop((CATEGORY, name), None)


def benchmarks(blueprint: Blueprint) -> dict[str, type[BaseEvaluator]]:
    """The built-in benchmarks and the registered ones, by name."""
    registered = blueprint.registry.get(CATEGORY, {})
    for name in registered.keys() & BUILT_IN.keys():
        raise _taken(name)
    return BUILT_IN | registered


def benchmark_named(blueprint: Blueprint, name: str) -> type[BaseEvaluator]:
    known = benchmarks(blueprint)
    if name not in known:
        raise unknown(CATEGORY, name, known)
    return known[name]


def make_evaluator(blueprint: Blueprint, name: str, config: Mapping[str, Any]) -> BaseEvaluator:
    kind = benchmark_named(blueprint, name)
    with blaming(blueprint.authors.get((CATEGORY, name)), f"the evaluator {name!r}"):
        return kind(name, dict(config))


def needs_solutions(kind: type[BaseEvaluator]) -> bool:
    """Whether it only compares answers, and so can score nothing but questions."""
    return kind.evaluate is BaseEvaluator.evaluate


def judge(evaluator: BaseEvaluator, problem: Problem, run_result: dict[str, Any]) -> dict[str, Any]:
    """What `evaluate` returns, awaited if need be, with "score" checked and made a float."""
    verdict = awaited(evaluator.evaluate(problem, run_result))
    score = verdict.get("score") if isinstance(verdict, Mapping) else None
    if not (isinstance(score, Real | np.bool_) and math.isfinite(score)):
        raise TerrariumError(
            f'evaluate of {evaluator.name!r} must return {{"final_answer": …, "score": a finite '
            f"number}}, but the score was {score!r:.60}."
        )
    return {"final_answer": run_result["final_answer"], **verdict, "score": float(score)}


def numbers_in(verdict: Mapping[str, Any]) -> dict[str, float | None]:
    """The score and the other figures of a verdict; None where it says that there is none."""
    return {
        str(name): None if value is None or not math.isfinite(value) else float(value)
        for name, value in verdict.items()
        if name != "final_answer" and isinstance(value, Real | np.bool_ | None)
    }


class Witness:
    """The base of a measure that shows evaluators what happened in a world."""

    def __init__(self, frame: Frame) -> None:
        self._logs: list[bytes] = []  # of each tick that had events
        self._ticks: list[int] = []
        self._events: Array = np.zeros(0, EVENT)  # those of the logs that have been read
        self._event_ticks: Array = np.zeros(0, np.int64)

    def update(self, frame: Frame) -> None:
        if len(frame.events):
            self._logs.append(frame.events.tobytes())
            self._ticks.append(frame.tick - 1)

    def run_result(self, frame: Frame, world: int) -> dict[str, Any]:
        """For a world that has just ended."""
        state = frame.state(world).copy()
        events = self._events_of(world)
        kinds = enumerate(frame.schema["events"])
        return {
            "messages": [],
            "final_answer": state.hash(),
            "measures": {name: as_number(value) for name, value in frame.measured.items()},
            "state": state,
            "events": {name: events[events["kind"] == code] for code, name in kinds},
        }

    def _events_of(self, world: int) -> Array:
        if self._logs:
            counts = [len(log) // EVENT.itemsize for log in self._logs]
            self._events = np.append(self._events, np.frombuffer(b"".join(self._logs), EVENT))
            self._event_ticks = np.append(self._event_ticks, np.repeat(self._ticks, counts))
            self._logs, self._ticks = [], []
        rows = np.flatnonzero(self._events["world"] == world)
        events = self._events[rows].astype(TIMED_EVENT)  # by position: the tick replaces the world
        events["tick"] = self._event_ticks[rows]
        return events


def keeping(results: dict[int, dict[str, Any]]) -> dict[str, Any]:
    """Measures that add no value, but leave each world's `run_result` in `results`, by seed."""

    class Keeper(Witness):
        def world_values(self, frame: Frame, world: int) -> dict[str, Any]:
            result = self.run_result(frame, world)
            results[result["state"].seed] = result
            return {}

    return {"kept for an evaluator": Keeper}


def world_problem(scenario: str, seed: int, ticks: int) -> Problem:
    """For a run that no benchmark asked for."""
    return {"id": f"{scenario}-{seed}", "scenario": scenario, "seed": seed, "ticks": ticks}


def evaluator_measures(scenario: Scenario) -> dict[str, Any]:
    """Those of users' evaluators of worlds: NAME for the score, and NAME_KEY for the rest."""
    blueprint, title = scenario.blueprint, scenario.name
    panel = [
        (name, make_evaluator(blueprint, name, {}), blueprint.authors.get((CATEGORY, name)))
        for name, kind in benchmarks(blueprint).items()
        if kind.scores_worlds and name not in BUILT_IN
    ]

    class Panel(Witness):
        def world_values(self, frame: Frame, world: int) -> dict[str, float | None]:
            values: dict[str, float | None] = {}
            for name, evaluator, mod in panel:
                result = self.run_result(frame, world)
                problem = world_problem(title, result["state"].seed, frame.ticks)
                with blaming(mod, f"the evaluator {name!r}, on seed {problem['seed']}"):
                    numbers = numbers_in(judge(evaluator, problem, result))
                values[name] = numbers.pop("score")
                values |= {f"{name}_{key}": number for key, number in numbers.items()}
            return values

    return {"evaluators": Panel} if panel else {}


def _comparable(answer: Any) -> Decimal | str:
    text = " ".join(unicodedata.normalize("NFC", str(answer)).casefold().split()).removesuffix(".")
    with contextlib.suppress(InvalidOperation):
        if (number := Decimal(text)).is_finite():
            return number
    return text


def _taken(name: str) -> TerrariumError:
    return TerrariumError(f"The {CATEGORY} name {name!r} is taken. Choose another.")
