"""Who takes part in an evaluation: the policies that were asked for, and their controls."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...engine.errors import TerrariumError, unknown
from ...scenarios.policies import PolicyChoice
from ...scenarios.scenario import Scenario
from ...systems.policy.base import Policy
from .trials import Trial

STANDARD = ("random", "untrained", "greedy", "forager")
# Each of these plays the policy itself again, with one thing taken away.
UNMASKED = "unmasked"
SWITCHES = {"drift": "evolution.drift", "muted": "signals.muted", "shuffled": "signals.shuffled"}
CONTROLS = (*STANDARD, UNMASKED, *SWITCHES)

Contenders = PolicyChoice | Iterable[PolicyChoice]


@dataclass
class Lineup:
    trials: dict[str, Trial] = field(default_factory=dict)  # by name, in the order of the report
    asked: dict[str, PolicyChoice] = field(default_factory=dict)
    matched: dict[str, str] = field(default_factory=dict)  # a matched control -> its policy
    notices: list[str] = field(default_factory=list)

    def rivals(self, name: str) -> list[str]:
        """Those that a policy is compared with."""
        if name not in self.asked:
            return []
        return [other for other in self.trials if self.matched.get(other, name) == name != other]


def line_up(
    scenario: Scenario,
    policies: Contenders,
    controls: bool | Iterable[str],
    measures: Mapping[str, Any] | None,
) -> Lineup:
    lineup = Lineup(asked=by_name(scenario, policies))
    wanted = _wanted(controls)
    switched = _switched_scenarios(scenario, wanted)
    for name, choice in lineup.asked.items():
        trial = lineup.trials[name] = Trial.of(scenario, choice, measures=measures)
        matched = {control: replace(trial, scenario=other) for control, other in switched.items()}
        if UNMASKED in wanted and trial.masked:
            matched[UNMASKED] = replace(trial, unmasked=True)
        for control, other in matched.items():
            lineup.trials[f"{name} ({control})"] = other
            lineup.matched[f"{name} ({control})"] = name
    # Where the policies are for some groups only, the controls meet the same opponents.
    parts = [choice for choice in lineup.asked.values() if isinstance(choice, Mapping)]
    groups = {group for part in parts for group in part} if len(parts) == len(lineup.asked) else ()
    for control in STANDARD:
        if control in wanted and control not in lineup.trials:
            choice = dict.fromkeys(groups, control) if groups else control
            try:
                lineup.trials[control] = Trial.of(scenario, choice, measures=measures)
            except TerrariumError:
                lineup.notices.append(f"The control {control!r} cannot play this scenario.")
    if controls is not True:
        played = {*STANDARD, UNMASKED, *switched}
        for control in sorted(wanted - played):
            lineup.notices.append(
                f"The control {control!r} needs {SWITCHES[control]} to be a setting, and false."
            )
    return lineup


def _wanted(controls: bool | Iterable[str]) -> set[str]:
    if isinstance(controls, bool):
        return set(CONTROLS if controls else ())
    wanted = {controls} if isinstance(controls, str) else set(controls)
    for name in wanted - set(CONTROLS):
        raise unknown("control", name, CONTROLS)
    return wanted


def _switched_scenarios(scenario: Scenario, wanted: set[str]) -> dict[str, Scenario]:
    scenarios = {}
    for control, key in SWITCHES.items():
        section, setting = key.split(".")
        if control in wanted and scenario.settings.get(section, {}).get(setting) is False:
            scenarios[control] = Scenario.load(scenario, overrides={key: True})
    return scenarios


def by_name(scenario: Scenario, policies: Contenders) -> dict[str, PolicyChoice]:
    is_one = policies is None or isinstance(policies, str | Path | Policy | Mapping)
    choices: list[Any] = [policies] if is_one else list(policies)  # type: ignore[arg-type]
    named: dict[str, PolicyChoice] = {}
    for choice in choices or [None]:
        label, choice = choice if isinstance(choice, tuple) else (_name(scenario, choice), choice)
        if label in named:
            raise TerrariumError(
                f"Two policies are called {label!r}. Give each once, or label them."
            )
        named[label] = choice
    return named


def _name(scenario: Scenario, choice: PolicyChoice) -> str:
    if choice is None:
        choice = {group.name: group.policy for group in scenario.blueprint.groups}
        if len(set(choice.values())) == 1:
            return scenario.blueprint.groups[0].policy
    if isinstance(choice, Mapping):
        return ",".join(f"{group}={_name(scenario, spec)}" for group, spec in choice.items())
    return choice.name if isinstance(choice, Policy) else str(choice)
