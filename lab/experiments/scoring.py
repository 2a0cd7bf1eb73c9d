"""The records and summaries of attempts, and the score of a replay."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.errors import TerrariumError
from ...replays.reader import Replay
from ...scenarios.scenario import Scenario
from ...systems.policy.language.conversation import add_usages
from ...systems.policy.language.endpoint import Endpoint
from ..evaluation.recorded import measure_replay
from .attempts import Attempt
from .evaluators import (
    BaseEvaluator,
    judge,
    keeping,
    make_evaluator,
    needs_solutions,
    numbers_in,
    world_problem,
)

Record = dict[str, Any]  # an attempt as plain data

MAX_DEPTH = 32
_BULKY = ("messages", "calls", "measures")


def as_record(system: str, attempt: Attempt, endpoint: Endpoint) -> Record:
    """An error scores 0, unless it was the server's: then there is no score."""
    result, verdict = attempt.run_result, dict(attempt.verdict)
    messages = result.get("messages", [])
    record = {
        "system": system,
        "id": attempt.problem["id"],
        "score": verdict.pop("score", None if attempt.server_is_down else 0.0),
        "final_answer": verdict.pop("final_answer", result.get("final_answer")),
        "evaluation": verdict,
        "error": attempt.error,
        "unanswered": attempt.failure is not None,
        "seconds": attempt.seconds,
        "usage": attempt.usage,
        "measures": result.get("measures", {}),
        "messages": [] if messages is attempt.calls else messages,
        "calls": attempt.calls,
    }
    return dict(plain(record, endpoint))


def summarise(records: Sequence[Record]) -> dict[str, Any]:
    """There is no score if the server went down, or if no problem got a reply from it."""
    scores = [record["score"] for record in records]
    scored = None not in scores and not all(record["unanswered"] for record in records)
    figures: dict[str, list[float]] = {}
    for record in records:
        for name, number in numbers_in(record["evaluation"]).items():
            if number is not None:
                figures.setdefault(name, []).append(number)
    return {
        "score": statistics.fmean(scores) if scored else None,
        "sd": statistics.stdev(scores) if scored and len(scores) > 1 else None,
        "errors": sum(record["error"] is not None for record in records),
        "evaluation": {name: statistics.fmean(numbers) for name, numbers in figures.items()},
        "seconds": math.fsum(record["seconds"] for record in records),
        "usage": add_usages([record["usage"] for record in records]),
        "results": list(records),
    }


def without_transcripts(result: Mapping[str, Any]) -> dict[str, Any]:
    def brief(summary: Mapping[str, Any]) -> dict[str, Any]:
        records = (
            {k: v for k, v in each.items() if k not in _BULKY} for each in summary["results"]
        )
        return {**summary, "results": list(records)}

    return {**result, "systems": {name: brief(each) for name, each in result["systems"].items()}}


def plain(value: Any, endpoint: Endpoint, holders: tuple[int, ...] = ()) -> Any:
    """As strict JSON can hold it, and without the key. Users' code may return anything."""
    if id(value) in holders or len(holders) > MAX_DEPTH:
        return "…"
    holders = (*holders, id(value))
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {str(name): plain(item, endpoint, holders) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, endpoint, holders) for item in value]
    return endpoint.hide_key(str(value))


def score_replay(
    replay: Replay | str | Path,
    evaluator: str | BaseEvaluator = "survival",
    *,
    mods: Iterable[Any] = (),
    config: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """What an evaluator of worlds, or a benchmark's, makes of a recording. Nothing is simulated."""
    if isinstance(evaluator, str):
        blueprint = Scenario.load("survival", mods=mods).blueprint
        evaluator = make_evaluator(blueprint, evaluator, config or {})
    if needs_solutions(type(evaluator)):
        raise TerrariumError(f"{evaluator.name!r} scores questions, and a replay is of a world.")
    results: dict[int, dict[str, Any]] = {}
    with nullcontext(replay) if isinstance(replay, Replay) else Replay.open(replay) as opened:
        if not opened.complete:
            raise TerrariumError(
                f"{opened.path} was cut off at tick {opened.ticks:,}, so its score would mislead. "
                "Record the run again."
            )
        seed = measure_replay(opened, keeping(results)).seed
        problem = world_problem(opened.header["scenario"], seed, opened.ticks)
    return judge(evaluator, problem, results[seed])
