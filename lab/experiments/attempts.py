"""Takes one system through a benchmark's problems."""

import copy
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ...scenarios.scenario import Scenario
from ...systems.policy.base import Policy
from ...systems.policy.language.conversation import Conversation
from ...systems.policy.language.endpoint import Endpoint, LanguageModelError, ServerUnavailable
from ..evaluation.trials import Trial, play_trials
from ..runner import Runner
from .agent_systems import AgentSystem, consult
from .evaluators import BaseEvaluator, judge, keeping
from .problems import Problem, is_world

System = AgentSystem | Policy | str | Path  # the last three are policies


@dataclass
class Attempt:
    """One system at one problem. Unless there is an `error`, there is a `verdict`."""

    problem: Problem
    run_result: dict[str, Any] = field(default_factory=dict)
    verdict: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    failure: LanguageModelError | None = None  # behind the error, if the server or the cap was
    seconds: float = 0.0
    usage: dict[str, float] = field(default_factory=dict)
    calls: list[dict[str, Any]] = field(default_factory=list)
    replay: bytes = b""

    @property
    def server_is_down(self) -> bool:
        return isinstance(self.failure, ServerUnavailable)


@dataclass(frozen=True)
class Task:
    """Problems that differ at most in their seed, if they are worlds."""

    scenario: Scenario  # for questions, it only gives the `[llm]` settings
    group: str | None  # the one that the system plays; None for all
    problems: list[Problem]


@dataclass
class Examiner:
    runner: Runner
    evaluator: BaseEvaluator
    endpoint: Endpoint
    record: bool

    def examine(self, system: System, tasks: Sequence[Task]) -> Iterator[Attempt]:
        """An attempt for each problem. Once the server is down, it is not asked again."""
        outage = None
        for task in tasks:
            if not isinstance(system, AgentSystem):
                attempts = self._play(system, task, task.problems)
            else:
                attempts = (self._converse(system, task, problem) for problem in task.problems)
            for problem in task.problems:
                if outage:
                    yield Attempt(problem, error="Not tried: the server was down.", failure=outage)
                    continue
                attempt = next(attempts)
                if attempt.error is None:
                    self._judge(attempt, task)
                outage = attempt.failure if attempt.server_is_down else None
                yield attempt

    def _converse(self, system: AgentSystem, task: Task, problem: Problem) -> Attempt:
        attempt = Attempt(problem)
        with self._conversation(task).open() as conversation:
            if is_world(problem):
                policy = self._run(attempt, system.policy, conversation.settings)
                if attempt.error is None:
                    (attempt,) = self._play(policy, task, [problem])
                attempt.run_result["messages"] = conversation.messages or conversation.transcript
            else:
                start = time.perf_counter()
                answer = self._run(attempt, consult, system, self._posed(problem), weight=1)
                attempt.run_result, attempt.seconds = answer or {}, time.perf_counter() - start
        attempt.usage, attempt.calls = conversation.usage(), conversation.transcript
        _note_failure(attempt, conversation)
        return attempt

    def _play(
        self, policy: Policy | str | Path, task: Task, problems: list[Problem]
    ) -> Iterator[Attempt]:
        results: dict[int, dict[str, Any]] = {}  # by seed
        choice = policy if task.group is None else {task.group: policy}
        prepare = partial(Trial.of, measures=keeping(results), record=self.record)
        misfit = Attempt({})
        trial = self._run(misfit, prepare, task.scenario, choice)
        if misfit.error is not None:
            yield from (Attempt(problem, error=misfit.error) for problem in problems)
            return
        waiting = iter(problems)
        for seeds in trial.batches([problem["seed"] for problem in problems]):
            start = time.perf_counter()
            batches = list(play_trials(self.runner, [(None, trial, seeds)]))
            seconds = (time.perf_counter() - start) / len(seeds)
            runs = {run.seed: run for played in batches for run in played.runs}
            errors = {seed: played.error for played in batches for seed in played.seeds}
            for seed in seeds:
                attempt = Attempt(next(waiting), error=errors[seed], seconds=seconds)
                if attempt.error is None:
                    attempt.run_result = {**results[seed], "measures": runs[seed].numbers()}
                    attempt.replay = runs[seed].replay
                yield attempt
            results.clear()

    def _judge(self, attempt: Attempt, task: Task) -> None:
        """An evaluator may ask a model too. Its tokens are not charged to the system."""
        arguments = self.evaluator, copy.deepcopy(attempt.problem), dict(attempt.run_result)
        with self._conversation(task).open() as conversation:
            attempt.verdict = self._run(attempt, judge, *arguments) or {}
        _note_failure(attempt, conversation)

    def _posed(self, problem: Problem) -> Problem:
        """A copy without the solution, which a system might otherwise paste into a prompt."""
        secret = ("solution", self.evaluator.normalization_keys.get("solution"))
        return copy.deepcopy({name: value for name, value in problem.items() if name not in secret})

    def _conversation(self, task: Task) -> Conversation:
        return Conversation(task.scenario.blueprint.settings["llm"], self.endpoint)

    def _run(self, attempt: Attempt, function: Any, *arguments: Any, weight: float = 0) -> Any:
        self.runner.submit(function, *arguments, weight=weight)
        (outcome,) = self.runner.outcomes()
        attempt.error = outcome.error
        return outcome.value


def _note_failure(attempt: Attempt, conversation: Conversation) -> None:
    """A dead server is an error even if the system caught it and answered without."""
    if attempt.error or isinstance(conversation.failure, ServerUnavailable):
        attempt.failure = conversation.failure
    if attempt.server_is_down:
        attempt.error, attempt.verdict = str(attempt.failure), {}
