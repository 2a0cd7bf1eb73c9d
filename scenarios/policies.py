"""Finds the policy that a name, a file or an object stands for."""

from collections.abc import Mapping
from pathlib import Path

from ..engine.blueprint import Blueprint
from ..engine.errors import TerrariumError, unknown
from ..systems.policy.base import Policy
from .scenario import Scenario

EXTERNAL = "external"  # the group's actions are passed to `step`

PolicySpec = str | Path | Policy
# One for every group, one each for some groups, or None for the scenario's own.
PolicyChoice = PolicySpec | Mapping[str, PolicySpec] | None


def policy_names(blueprint: Blueprint) -> list[str]:
    return list(blueprint.registry["policy"])


def choose_policies(scenario: Scenario, choice: PolicyChoice) -> dict[str, PolicySpec]:
    """A spec for each group, by name."""
    specs: dict[str, PolicySpec] = {}
    for group in scenario.blueprint.groups:
        is_file = group.policy.endswith(".safetensors")
        folder = scenario.folder_of("agents", group.name, "policy")
        specs[group.name] = folder / group.policy if is_file else group.policy
    if isinstance(choice, Mapping):
        for name in choice.keys() - specs.keys():
            raise unknown("group", name, specs)
        return {**specs, **choice}
    return specs if choice is None else dict.fromkeys(specs, choice)


def make_policy(
    spec: PolicySpec, scenario: Scenario, blueprint: Blueprint, group: str
) -> Policy | None:
    """The policy for one group; None for EXTERNAL."""
    if isinstance(spec, Policy):
        return spec
    if spec == EXTERNAL:
        return None
    if not isinstance(spec, str | Path):
        raise TerrariumError(f"{spec!r} is not a policy. Pass a name, a path or a Policy instance.")
    makers = blueprint.registry["policy"]
    if spec not in makers:
        raise unknown("policy", str(spec), policy_names(blueprint))
    policy = makers[str(spec)]()
    if not isinstance(policy, Policy):
        raise TerrariumError(f"The policy {spec!r} must be a subclass of terrarium.Policy.")
    return policy
