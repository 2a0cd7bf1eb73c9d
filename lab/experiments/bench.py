"""Any systems through any benchmark."""

import json
import random
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...engine.errors import TerrariumError, unknown
from ...scenarios.documents import bundled_names
from ...scenarios.policies import policy_names
from ...scenarios.scenario import Scenario
from ...systems.policy.base import Policy
from ...systems.policy.language.endpoint import Endpoint
from ...systems.policy.language.server import check_ready
from ..outputs import check_folder, write_together
from ..runner import Runner
from . import agent_systems
from .agent_systems import AgentSystem, system_makers
from .attempts import Examiner, System, Task
from .evaluators import SURVIVAL_WORLDS, benchmark_named, make_evaluator, needs_solutions
from .problems import Problem, first_scenario, is_world, read_problems
from .scoring import Record, as_record, plain, summarise, without_transcripts
from .user_code import blaming

FORMAT_VERSION = 1
PARTIAL_RESULTS, PARTIAL_REPLAYS, REPLAYS = "results.partial.jsonl", "replays.partial", "replays"
HOME = "survival"  # the scenario that mods are loaded with, where the problems name none


def bench(
    systems: System | Sequence[System],
    benchmark: str = "survival",
    *,
    problems: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    mods: Iterable[Any] = (),
    overrides: Mapping[str, Any] | None = None,
    config: Mapping[str, Any] | None = None,
    endpoint: str | None = None,
    api_key: str | None = None,
    output: str | Path | None = None,
    replays: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """What `terrarium bench --json` prints, with each problem's transcript too.

    A system is a registered name, an `AgentSystem`, or any policy. A problem's error is not
    raised: it is in the result.
    """
    benchmark_run = Bench(benchmark, problems, limit, seed, mods, overrides or {}, config or {})
    systems = [systems] if isinstance(systems, System) else systems
    folder = None if output is None else Path(output)
    return benchmark_run.run(systems, Endpoint.find(endpoint, api_key), folder, replays, force)


class Bench:
    """A benchmark with its problems read and their scenarios loaded."""

    def __init__(
        self,
        benchmark: str,
        problems: str | Path | None,
        limit: int | None,
        seed: int,
        mods: Iterable[Any],
        overrides: Mapping[str, Any],
        config: Mapping[str, Any],
    ) -> None:
        self._mods = [mods] if isinstance(mods, str | Path) or callable(mods) else list(mods)
        self._benchmark, self._overrides, self._config = benchmark, dict(overrides), dict(config)
        path = None if problems is None else Path(problems).expanduser()
        home = path and first_scenario(path)
        # Without the overrides, which may be meant for worlds of a scenario not yet known.
        self._home = Scenario.load(_located(home, path) if path and home else HOME, mods=self._mods)
        kind = benchmark_named(self._home.blueprint, benchmark)
        path = path or kind.problems or (SURVIVAL_WORLDS if kind.scores_worlds else None)
        if path is None:
            raise TerrariumError(
                f"The benchmark {benchmark!r} needs problems: add --problems FILE."
            )
        compares = needs_solutions(kind)
        needed = ("problem", "solution") if compares else ("problem",)
        self.problems = _sample(read_problems(path, kind.normalization_keys, needed), limit, seed)
        self._are_worlds = is_world(self.problems[0])
        if (compares and self._are_worlds) or (kind.scores_worlds and not self._are_worlds):
            has, scores = ("worlds", "questions") if self._are_worlds else ("questions", "worlds")
            raise TerrariumError(
                f"{path} holds {has}, but the benchmark {benchmark!r} scores {scores}. Try "
                f"--benchmark {'survival' if self._are_worlds else 'exact'}."
            )
        self.tasks = self._tasks(path)
        self._blueprint = self.tasks[0].scenario.blueprint
        self._described = {"benchmark": benchmark, "problems": len(self.problems)}
        self._settings = {"limit": limit, "seed": seed, "overrides": overrides, "config": config}

    def run(
        self,
        systems: Sequence[System],
        endpoint: Endpoint,
        output: Path | None = None,
        replays: bool = False,
        force: bool = False,
        progress: Callable[[float], None] | None = None,
    ) -> dict[str, Any]:
        """`progress` is told how many problems have been tried, over all the systems."""
        if replays and not (output and self._are_worlds):
            raise TerrariumError("--replays needs worlds as problems, and a folder: add -o DIR.")
        if output:
            check_folder(output, force)
        entrants = self._entrants(systems, endpoint)
        evaluator = make_evaluator(self._blueprint, self._benchmark, self._config)
        places = {id(problem): place for place, problem in enumerate(self.problems)}
        summaries = {}
        with Runner(progress=progress) as runner, _journal(output) as note:
            examiner = Examiner(runner, evaluator, endpoint, replays)
            for rank, (name, system) in enumerate(entrants.items(), 1):
                records: dict[int, Record] = {}
                for attempt in examiner.examine(system, self.tasks):
                    place = places[id(attempt.problem)]
                    record = records[place] = as_record(name, attempt, endpoint)
                    if output and attempt.replay:
                        label = re.sub(r"\W+", "-", name)[-80:]
                        file = f"{rank}-{label}-{place + 1}.replay"
                        write_together(output / PARTIAL_REPLAYS, {file: attempt.replay})
                        record["replay"] = f"{REPLAYS}/{file}"
                    note(record)
                summaries[name] = summarise([records[place] for place in sorted(records)])
        result = {
            **self._described,
            "settings": plain(self._settings, endpoint),
            "systems": summaries,
        }
        if output:
            stored = {"version": FORMAT_VERSION, **without_transcripts(result)}
            _conclude(output, json.dumps(stored, indent=2) + "\n")
        return result

    def _tasks(self, path: Path) -> list[Task]:
        if not self._are_worlds:
            return [Task(Scenario.load(self._home, overrides=self._overrides), None, self.problems)]
        tasks: dict[tuple[Any, ...], Task] = {}
        for problem in self.problems:
            name, ticks, group = problem["scenario"], problem.get("ticks"), problem.get("group")
            key = name, ticks, group
            if key not in tasks:
                overrides = ({} if ticks is None else {"ticks": ticks}) | self._overrides
                scenario = Scenario.load(_located(name, path), overrides=overrides, mods=self._mods)
                groups = [each.name for each in scenario.blueprint.groups]
                if group is not None and group not in groups:
                    raise unknown(f"group of {scenario.name}", group, groups)
                tasks[key] = Task(scenario, group, [])
            problem["ticks"] = tasks[key].scenario.ticks
            tasks[key].problems.append(problem)
        return list(tasks.values())

    def _entrants(self, systems: Sequence[System], endpoint: Endpoint) -> dict[str, System]:
        entrants: dict[str, System] = {}
        for given in systems:
            name = given.name if isinstance(given, AgentSystem | Policy) else str(given)
            if name in entrants:
                raise TerrariumError(f"The system {name!r} is listed twice.")
            system = entrants[name] = (
                self._find(given, endpoint) if isinstance(given, str) else given
            )
            if not (self._are_worlds or isinstance(system, AgentSystem)):
                raise TerrariumError(
                    f"{name!r} is a policy, so it can play worlds but cannot answer questions. "
                    f"Choose from: {', '.join(system_makers(self._blueprint))}."
                )
        if not entrants:
            raise TerrariumError("Name at least one system, such as --system forager.")
        return entrants

    def _find(self, name: str, endpoint: Endpoint) -> System:
        blueprint = self._blueprint
        makers = system_makers(blueprint)
        if name in agent_systems.BUILT_IN:  # say what is missing before any other system has run
            model = self._config.get("model_name") or blueprint.settings["llm"].model
            check_ready(endpoint, model)
        if name in makers:
            mod = blueprint.authors.get((agent_systems.CATEGORY, name))
            with blaming(mod, f"the system {name!r}"):
                return makers[name](name, dict(self._config))
        policies = [each for task in self.tasks for each in policy_names(task.scenario.blueprint)]
        if name in policies or (name and Path(name).expanduser().exists()):
            return name
        raise unknown("system", name, [*makers, *(policies if self._are_worlds else ())])


def _located(scenario: str, problems: Path) -> str | Path:
    bundled = scenario in bundled_names()
    return scenario if bundled else problems.parent / Path(scenario).expanduser()


def _sample(problems: list[Problem], limit: int | None, seed: int) -> list[Problem]:
    """In the file's order. A larger limit keeps the problems of a smaller one."""
    if limit is None:
        return problems
    if limit < 1:
        raise TerrariumError(f"The limit must be at least 1, not {limit}.")
    draw = random.Random(seed).random  # the one method whose numbers Python promises to keep
    chosen = sorted(range(len(problems)), key=lambda _: draw())[:limit]
    return [problems[index] for index in sorted(chosen)]


@contextmanager
def _journal(folder: Path | None) -> Iterator[Callable[[Record], None]]:
    """Writes each record at once, so that an interrupted run keeps what it has paid for."""
    if folder is None:
        yield lambda _: None
        return
    folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / PARTIAL_REPLAYS, ignore_errors=True)
    with (folder / PARTIAL_RESULTS).open("w", encoding="utf-8", newline="\n") as file:
        yield lambda record: print(json.dumps(record), file=file, flush=True)


def _conclude(folder: Path, summary: str) -> None:
    """Only now do an earlier run's files give way, so that they never mix with this one's."""
    write_together(folder, {"summary.json": summary})
    (folder / PARTIAL_RESULTS).replace(folder / "results.jsonl")
    if (folder / PARTIAL_REPLAYS).is_dir():
        (folder / REPLAYS).mkdir(exist_ok=True)
        for replay in list((folder / PARTIAL_REPLAYS).iterdir()):
            replay.replace(folder / REPLAYS / replay.name)
        (folder / PARTIAL_REPLAYS).rmdir()
