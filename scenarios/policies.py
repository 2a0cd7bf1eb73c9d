"""Finds the policy that a name, a file or an object stands for."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from ..engine.blueprint import Blueprint, Group
from ..engine.errors import TerrariumError, suggest, unknown
from ..systems.policy.base import Policy
from ..systems.policy.learned import NetworkPolicy, Untrained, load_policy, notify
from ..systems.policy.policy_file import SUFFIX, Weights
from .documents import BUNDLED
from .reading import Reader

if TYPE_CHECKING:
    from .scenario import Scenario

EXTERNAL = "external"  # the group's actions are passed to `step`
TRAINED, UNTRAINED = "trained", "untrained"
TRAINING_STEM = "policy"  # of the policy files in a training folder

PolicySpec = str | Path | Policy
# One for every group, one each for some groups, or None for the scenario's own.
PolicyChoice = PolicySpec | Mapping[str, PolicySpec] | None


def policy_names(blueprint: Blueprint) -> list[str]:
    return list(dict.fromkeys([*blueprint.registry["policy"], TRAINED, UNTRAINED]))


def check_policies(reader: Reader, blueprint: Blueprint) -> None:
    known = [*policy_names(blueprint), EXTERNAL]
    for group in blueprint.groups:
        if group.policy not in known and not group.policy.endswith(SUFFIX):
            hint = suggest(group.policy, known)
            reader.note(("agents", group.name, "policy"), f"there is no such policy. {hint}")


def choose_policies(scenario: "Scenario", choice: PolicyChoice) -> dict[str, PolicySpec]:
    """A spec for each group, by name."""
    specs: dict[str, PolicySpec] = {}
    for group in scenario.blueprint.groups:
        is_file = group.policy.endswith(SUFFIX)
        folder = scenario.folder_of("agents", group.name, "policy")
        specs[group.name] = folder / group.policy if is_file else group.policy
    if isinstance(choice, Mapping):
        for name in choice.keys() - specs.keys():
            raise unknown("group", name, specs)
        return {**specs, **choice}
    return specs if choice is None else dict.fromkeys(specs, choice)


def external_except(
    scenario: "Scenario", policies: Mapping[str, PolicySpec]
) -> dict[str, PolicySpec]:
    """For an adapter: the caller acts for every group that is not given a policy."""
    if not isinstance(policies, Mapping):
        raise TerrariumError('`policies` gives a policy by group, as in {"prey": "evader"}.')
    return {group.name: EXTERNAL for group in scenario.blueprint.groups} | dict(policies)


def make_policy(
    spec: PolicySpec, scenario: "Scenario", blueprint: Blueprint, group: str
) -> Policy | None:
    """The policy for one group; None for EXTERNAL."""
    if isinstance(spec, Policy):
        return spec
    if spec == EXTERNAL:
        return None
    if not isinstance(spec, str | Path):
        raise TerrariumError(f"{spec!r} is not a policy. Pass a name, a path or a Policy instance.")
    makers = blueprint.registry["policy"]
    if spec in makers:
        policy = makers[str(spec)]()
        if not isinstance(policy, Policy):
            raise TerrariumError(f"The policy {spec!r} must be a subclass of terrarium.Policy.")
        return policy
    if spec == UNTRAINED:
        return Untrained()
    path = Path(spec).expanduser()
    if spec == TRAINED or (spec != "" and path.is_dir()):
        return _team_policy(spec, scenario, blueprint, group)
    if isinstance(spec, Path) or path.suffix == SUFFIX or path.is_file():
        return load_policy(path)
    raise unknown("policy", spec, policy_names(blueprint))


def policy_file(folder: Path, stem: str, team: str | None = None) -> Path:
    """Where a team's weights are kept, or without a team, those for everyone."""
    return folder / (stem + ("" if team is None else f".{quote(team, safe='')}") + SUFFIX)


def _team_policy(
    spec: str | Path, scenario: "Scenario", blueprint: Blueprint, name: str
) -> Policy | None:
    """From the shipped weights or a training folder. Teams that have none keep their own policy."""
    group = next(each for each in blueprint.groups if each.name == name)
    places = [(Path(spec).expanduser(), TRAINING_STEM)]
    if spec == TRAINED:
        places = [(BUNDLED, stem) for stem in scenario.lineage]
    for folder, stem in places:
        path = _file_for(group, blueprint.groups, folder, stem)
        if path.is_file():
            return NetworkPolicy(Weights.load(path), TRAINED if spec == TRAINED else path.name)
        if path != policy_file(folder, stem) and group.policy != spec:
            notify(f"{spec} has no weights for {name!r}, which keeps its policy, {group.policy}.")
            return make_policy(choose_policies(scenario, None)[name], scenario, blueprint, name)
    if spec == TRAINED:
        raise TerrariumError(
            f"No trained policy ships for {name!r} in {scenario.name}. Make one with "
            "`terrarium train`, and name its file instead."
        )
    raise TerrariumError(f"The folder {spec} holds no policy for {name!r}. Name a policy file.")


def _file_for(group: Group, groups: list[Group], folder: Path, stem: str) -> Path:
    """The team's own file if any team has one there, or else the file for everyone."""
    by_team = any(policy_file(folder, stem, each.team_name).is_file() for each in groups)
    return policy_file(folder, stem, group.team_name if by_team else None)
