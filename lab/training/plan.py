"""What a training is asked to do: who learns, against whom, how, and for how long."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from ...engine.blueprint import Group
from ...engine.errors import TerrariumError, unknown
from ...scenarios.policies import EXTERNAL, PolicySpec, choose_policies
from ...scenarios.scenario import Scenario
from ...scenarios.training import Algorithm, TrainingSettings

DEVICES = ("auto", "cpu", "cuda")
DEFAULT_MINUTES = 5.0
MAX_SEED = 2**30
# Each training seed has this many worlds to itself. The first block is left to evaluation, and
# the second to validation.
WORLDS_PER_SEED = 2**32
AGENTS_AT_ONCE = {"ppo": 3840, "poca": 3840, "dqn": 1920}
MAX_DEFAULT_WORLDS, MAX_DEFAULT_CELLS = 256, 2**24
MAX_ROLLOUT_BYTES, MAX_MEMORY_BYTES = 4 * 2**30, 16 * 2**30
MAX_POCA_AGENTS = 4096  # in a world; attention's memory grows with the square


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    settings: TrainingSettings
    algo: str
    seed: int
    minutes: float | None  # the budget is one of these two
    steps: int | None
    teams: dict[str, list[int]]  # the learning groups of each team, by their places
    opponents: dict[str, PolicySpec]  # by group
    worlds: int

    @property
    def first_world(self) -> int:
        return (self.seed + 2) * WORLDS_PER_SEED

    @property
    def needy_start(self) -> bool:
        asked = self.settings.needy_start
        # DQN learned survival worse with it.
        wanted = self.algo != "dqn" if asked is None else asked
        return wanted and 0 < self.settings.short_episode < self.scenario.ticks

    def progress(self, steps: int, seconds: float) -> float:
        """The share of the budget that is spent."""
        spent = steps / self.steps if self.steps else seconds / 60 / (self.minutes or math.inf)
        return min(spent, 1.0)

    def describe(self) -> dict[str, Any]:
        """As plain data."""
        world = [self.scenario.settings, [(mod.name, mod.hash) for mod in self.scenario.mods]]
        used = self.settings.model_dump(exclude={"algo", "teams", _unused_section(self.algo)})
        return {
            "scenario": self.scenario.name,
            "scenario_hash": hashlib.sha256(json.dumps(world).encode()).hexdigest()[:32],
            "algo": self.algo,
            "seed": self.seed,
            "first_world": self.first_world,
            "budget": {"minutes": self.minutes, "steps": self.steps},
            "teams": list(self.teams),
            "settings": used | {"worlds": self.worlds, "needy_start": self.needy_start},
        }


def make_plan(
    scenario: Scenario,
    algo: str | None,
    seed: int | None,
    minutes: float | None,
    steps: int | None,
    teams: Iterable[str | int] | None,
    opponents: Mapping[str, PolicySpec] | None,
) -> Plan:
    """Check what was asked for, and fill in the rest from the scenario."""
    blueprint = scenario.blueprint
    settings: TrainingSettings = blueprint.settings["training"]
    algo, seed = algo or settings.algo, seed or 0
    if algo not in get_args(Algorithm):
        raise unknown("algorithm", algo, get_args(Algorithm))
    if not (isinstance(seed, int) and 0 <= seed <= MAX_SEED):
        raise TerrariumError(f"A training seed is from 0 to {MAX_SEED:,}, not {seed!r}.")
    if minutes is not None and steps is not None:
        raise TerrariumError("Give a budget in --minutes or in --steps, not both.")
    for name, budget in (("--minutes", minutes), ("--steps", steps)):
        if budget is not None and not 0 < budget < math.inf:
            raise TerrariumError(f"{name} must be a number above 0, not {budget}.")
    if minutes is None and steps is None:
        minutes = DEFAULT_MINUTES
    if not blueprint.observation_size or set(blueprint.blocks) == {"genome"}:
        raise TerrariumError(f"The agents of {scenario.name} observe nothing to learn from.")

    if not isinstance(opponents, Mapping | None):
        raise TerrariumError("Say which group a fixed policy is for: --policy GROUP=POLICY.")
    specs = choose_policies(scenario, opponents)
    learning = _learning_groups(blueprint.groups, teams, settings, opponents or {})
    places = [place for group in learning.values() for place in group]
    others = {g.name: specs[g.name] for n, g in enumerate(blueprint.groups) if n not in places}
    for name, spec in others.items():
        if spec == EXTERNAL:
            raise TerrariumError(f"{name!r} does not learn, so it needs --policy {name}=POLICY.")

    founders = max(1, sum(blueprint.groups[place].founders for place in places))
    if algo == "poca" and max(founders, blueprint.population_limit) > MAX_POCA_AGENTS:
        raise TerrariumError(f"MA-POCA takes up to {MAX_POCA_AGENTS:,} agents a world. Use ppo.")
    most = min(MAX_DEFAULT_WORLDS, MAX_DEFAULT_CELLS // (blueprint.width * blueprint.height))
    worlds = settings.worlds or max(1, min(AGENTS_AT_ONCE[algo] // founders, most))
    rollout_bytes = worlds * founders * settings.rollout * blueprint.observation_size * 4
    if rollout_bytes > MAX_ROLLOUT_BYTES:
        raise TerrariumError(
            f"A rollout of {worlds * founders:,} agents for {settings.rollout} ticks would take "
            f"over {MAX_ROLLOUT_BYTES >> 30} GiB. Lower training.worlds or training.rollout, or "
            "train on a smaller world: the policy will run on the large one."
        )
    if algo == "dqn" and rollout_bytes * settings.dqn.memory > MAX_MEMORY_BYTES:
        raise TerrariumError(
            f"{settings.dqn.memory} rollouts would take over {MAX_MEMORY_BYTES >> 30} GiB. "
            "Lower training.dqn.memory."
        )
    return Plan(scenario, settings, algo, seed, minutes, steps, learning, others, worlds)


def check_device(device: str) -> str:
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)
    return device


def _learning_groups(
    groups: list[Group],
    asked: Iterable[str | int] | None,
    settings: TrainingSettings,
    opponents: Mapping[str, PolicySpec],
) -> dict[str, list[int]]:
    every = list(dict.fromkeys(group.team_name for group in groups))
    asked = [asked] if isinstance(asked, str | int) else list(asked or ())
    team_of = {group.name: group.team_name for group in groups} | {team: team for team in every}
    named = [team_of.get(str(team), str(team)) for team in asked or settings.teams]
    for team in named:
        if team not in every:
            raise unknown("team", team, every)
    learning: dict[str, list[int]] = {}
    for place, group in enumerate(groups):
        if group.team_name in (named or every) and group.name not in opponents:
            learning.setdefault(group.team_name, []).append(place)
    if not learning or (asked and learning.keys() != set(named)):
        raise TerrariumError(
            "A team that is to learn has been given a fixed policy for each of its groups. "
            f"Choose who learns with --team, from: {', '.join(every)}."
        )
    return learning


def _unused_section(algo: str) -> str:
    return "ppo" if algo == "dqn" else "dqn"
