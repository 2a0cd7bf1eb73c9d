"""A scenario under a policy, on many seeds: played in batches and measured, on any runner."""

import copy
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.pool import usable_cores
from ...engine.random import MAX_SEED
from ...engine.world import Ending, World
from ...replays.header import without_folders
from ...replays.recorder import WorldRecorder
from ...scenarios.batch import Batch
from ...scenarios.policies import PolicyChoice, PolicySpec, choose_policies, make_policy
from ...scenarios.scenario import Scenario
from ...systems.policy.base import Interface, Percepts, Policy
from ...systems.policy.learned import NetworkPolicy, Untrained
from ...systems.policy.system import Policies
from ..runner import Runner, report_progress
from .frame import LiveFrame
from .meter import Meter, Run, as_number, measures_of_mods

# A batch is sized from its scenario alone, never from the number of workers, because a network's
# floats can vary with the size of its input.
BATCH_AGENTS = 1_500
BATCH_CELLS = 2**21
BATCH_WORLDS = 256
MAX_RUNS = 100_000  # of one evaluation or sweep
WORTH_WORKERS = 8_000_000  # agent-steps; less is done before a worker process has started


@dataclass(frozen=True)
class Trial:
    """Everything a worker needs to play some worlds, with no file. Build it with `Trial.of`."""

    scenario: Scenario
    specs: dict[str, PolicySpec]  # by group
    stamps: dict[str, dict[str, str]]  # by group, its policy's name and hash
    masked: bool  # whether a policy may be relying on the mask
    batched: bool  # whether its worlds may be stepped together
    measures: Mapping[str, Any]  # besides those that mods register
    unmasked: bool = False  # the policies are told that every action can happen
    record: bool = False  # each run comes back with its replay

    @classmethod
    def of(
        cls,
        scenario: Scenario,
        policy: PolicyChoice = None,
        *,
        measures: Mapping[str, Any] | None = None,
        record: bool = False,
    ) -> "Trial":
        """Raises TerrariumError if a policy is not found or does not fit."""
        specs, stamps = choose_policies(scenario, policy), {}
        world = World(scenario.build())
        policies = world.service(Policies)
        for index, (group, spec) in enumerate(specs.items()):
            made = make_policy(spec, scenario, world.blueprint, group)
            policies.assign(index, made)
            name = made.name if made is not None and made is spec else without_folders(str(spec))
            stamps[group] = {"name": name, "hash": made.hash if made else ""}
            is_named = isinstance(spec, str) and spec in world.blueprint.registry["policy"]
            if made is not None and not (is_named or isinstance(made, Untrained)):
                specs[group] = made  # its weights, in place of a file that a worker may not see
        masked = any(
            isinstance(made, NetworkPolicy) or (made is not None and _is_users(made))
            for made in policies.by_group
        )
        batched = all(getattr(made, "batched", True) for made in policies.by_group)
        return cls(
            scenario, specs, stamps, masked and batched, batched, measures or {}, False, record
        )

    @property
    def agents(self) -> int:
        return max(sum(group.founders for group in self.scenario.blueprint.groups), 1)

    def batches(self, seeds: Sequence[int]) -> Iterator[Sequence[int]]:
        """The seeds, in the sets that are stepped together."""
        cells = self.scenario.blueprint.width * self.scenario.blueprint.height
        size = max(min(BATCH_AGENTS // self.agents, BATCH_CELLS // cells, BATCH_WORLDS), 1)
        size = size if self.batched and not self.record else 1
        return (seeds[start : start + size] for start in range(0, len(seeds), size))


Work = tuple[Any, Trial, Sequence[int]]  # a tag of the caller's, a trial, and its seeds


@dataclass(frozen=True)
class Played:
    """The runs of some seeds, or why they have none."""

    tag: Any
    seeds: Sequence[int]
    runs: list[Run]
    error: str | None
    exception: BaseException | None  # only if they were played in this process


def play(trial: Trial, seeds: Sequence[int]) -> list[Run]:
    """Step a world per seed together, and measure each up to its own ending."""
    runs: dict[int, Run] = {}
    while left := [seed for seed in seeds if seed not in runs]:
        try:
            for run in _record(trial, left[0]) if trial.record else _play_out(trial, left):
                runs[run.seed] = run
        except Exception:
            # Ended worlds play on beside the others, and a mod may have tripped over one of them.
            if not any(seed in runs for seed in left):
                raise
    return [runs[seed] for seed in seeds]


def play_trials(runner: Runner, work: Iterable[Work], *, isolate: bool = True) -> Iterator[Played]:
    """Play them all; a seed weighs 1 in the runner's progress.

    With `isolate`, a batch that raises is halved until each seed at fault stands alone.
    """
    for tag, trial, seeds in work:
        for batch in trial.batches(seeds):
            runner.submit(play, trial, batch, tag=(tag, trial, batch), weight=len(batch))
    for outcome in runner.outcomes():
        tag, trial, seeds = outcome.tag
        if outcome.error is not None and isolate and len(seeds) > 1:
            for half in (seeds[: len(seeds) // 2], seeds[len(seeds) // 2 :]):
                runner.submit(play, trial, half, tag=(tag, trial, half), weight=0)
        else:
            yield Played(tag, seeds, outcome.value or [], outcome.error, outcome.exception)


def workers_for(work: Sequence[Work]) -> int:
    """A process for each core, if the work is worth it."""
    steps = sum(trial.agents * trial.scenario.ticks * len(seeds) for _, trial, seeds in work)
    jobs = sum(1 for _, trial, seeds in work for _ in trial.batches(seeds))
    return min(usable_cores(), jobs) if steps >= WORTH_WORKERS else 1


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    listed = list(islice(seeds, MAX_RUNS + 1)) if isinstance(seeds, Iterable) else []
    if not 0 < len(set(listed)) == len(listed) <= MAX_RUNS:
        raise TerrariumError(f"Give from 1 to {MAX_RUNS:,} seeds, each once, such as range(1, 11).")
    for seed in listed:
        if not (isinstance(seed, int | np.integer) and 0 <= seed <= MAX_SEED):
            raise TerrariumError(f"A seed is a whole number from 0 to {MAX_SEED}, not {seed!r}.")
    return [int(seed) for seed in listed]


def _play_out(trial: Trial, seeds: Sequence[int], replay: Path | None = None) -> Iterator[Run]:
    """Each run as its world ends. `replay` records the first world."""
    batch = Batch(trial.scenario, seeds, policy=trial.specs)
    policies = [policy for policy in batch.policies.by_group if policy is not None]
    for index, policy in enumerate(batch.policies.by_group):
        if trial.unmasked and policy is not None:
            batch.policies.assign(index, _Unmasked(policy), batch.policies.mods[index])
    frame = LiveFrame(batch)
    measures, authors = measures_of_mods(batch.world.blueprint)
    meter = Meter(frame, {**measures, **trial.measures}, authors)
    ending, is_over, over = batch.world.clock["ending"], np.zeros(len(seeds), bool), 0
    with WorldRecorder(batch, 0, replay) if replay else nullcontext() as recorder:
        while True:
            if frame.tick >= frame.ticks or np.count_nonzero(ending) != over:
                for world in np.flatnonzero((batch.endings() != Ending.RUNNING.value) & ~is_over):
                    is_over[world], over = True, over + 1
                    yield _with_usage(meter.finish(int(world)), policies, batch, int(world))
                if over == len(seeds):
                    return
            if recorder:
                recorder.before_step()
            frame.advance()
            if recorder:
                recorder.after_step()
            meter.update()
            if frame.tick % 16 == 0:
                report_progress(frame.tick / frame.ticks)


def _record(trial: Trial, seed: int) -> list[Run]:
    with tempfile.TemporaryDirectory(prefix="terrarium-") as folder:
        path = Path(folder, "run.replay")
        (run,) = _play_out(trial, [seed], path)
        return [replace(run, replay=path.read_bytes())]


def _with_usage(run: Run, policies: list[Policy], batch: Batch, world: int) -> Run:
    for policy in policies:
        for name, used in policy.usage(batch.world, world).items():
            run.values[name] = (as_number(run.values.get(name)) or 0) + used
    return run


def _is_users(policy: Policy) -> bool:
    return not type(policy).__module__.startswith("terrarium.")


class _Unmasked(Policy):
    def __init__(self, policy: Policy) -> None:
        self._policy, self.memory_size = copy.copy(policy), policy.memory_size

    def bind(self, interface: Interface) -> None:
        self._policy.bind(interface)
        self._mask = np.isin(np.arange(len(interface.actions)), interface.permitted)

    def act(self, percepts: Percepts) -> Array:
        masks = np.tile(self._mask, (len(percepts.ids), 1))
        return self._policy.act(replace(percepts, masks=masks))
