"""What `bench` itself costs, with systems that take no time to answer."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import terrarium

from ..harness import Figure, case, command_seconds, rate


class Instant(terrarium.AgentSystem):
    def run_agent(self, problem: dict[str, Any]) -> dict[str, Any]:
        return {"messages": [problem["problem"]], "final_answer": "REST"}


@case
def questions() -> Iterator[Figure]:
    for count in (100, 20_000):
        path = _write({"problem": f"What follows {n}?", "solution": n + 1} for n in range(count))

        def answer(path: Path = path) -> float:
            result = terrarium.bench(Instant(), "exact", problems=path, output="out", force=True)
            return float(result["problems"])

        yield Figure(f"bench, {count:,} questions", rate(answer), "questions/s")


@case
def worlds() -> Iterator[Figure]:
    def play(system: Any, **options: Any) -> float:
        (summary,) = terrarium.bench(system, **options)["systems"].values()
        return float(sum(record["measures"]["agent_steps"] for record in summary["results"]))

    many = _write({"scenario": "survival", "seed": seed} for seed in range(100))
    for label, options in (("10 worlds", {}), ("100 worlds", {"problems": many})):
        steps = rate(lambda options=options: play("forager", **options))  # type: ignore[misc]
        yield Figure(f"bench, forager, {label}", steps, "agent-steps/s")
    asked_each_tick = {"ticks": 100, "llm.every": 1}
    decisions = rate(lambda: play(Instant(), limit=1, overrides=asked_each_tick))
    yield Figure("bench, a system that reads text", decisions, "decisions/s")
    seconds = command_seconds("bench", "--system", "forager")
    yield Figure("terrarium bench --system forager", seconds, "s", lower_is_better=True)


def _write(problems: Iterable[dict[str, Any]]) -> Path:
    path = Path("problems.jsonl")
    path.write_text("".join(json.dumps(problem) + "\n" for problem in problems), "utf-8")
    return path
