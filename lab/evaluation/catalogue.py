"""How measures are titled, ordered and written, in the terminal and in the report."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...systems.rules import Event

Policies = Mapping[str, Mapping[str, Any]]  # policy -> measure -> its summary


class Entry(NamedTuple):
    title: str
    is_share: bool = False
    rule: str = ""


ENTRIES = {
    "survival": Entry("Survival", True, "Share of founders alive at the last tick"),
    "alive": Entry("Alive at the end"),
    "peak_population": Entry("Peak population"),
    "lowest_population": Entry("Lowest population"),
    "births": Entry("Births"),
    "generation": Entry("Generation", False, "Mean over the living, at the last tick"),
    "trait_": Entry("Trait {}", False, "Mean gene of the living, at the last tick"),
    "deaths": Entry("Deaths"),
    "deaths_": Entry("Deaths: {}"),
    "episode_ticks": Entry("Episode length", False, "Ticks until the world ended"),
    "terminated": Entry("Ended by its rules", True, "Share of episodes that were not cut off"),
    "own_return": Entry("Own return", False, "Summed own reward, per agent that lived"),
    "group_return": Entry("Group return", False, "Summed group reward of a member"),
    "meals_per_agent": Entry("Meals per agent", False, "Per agent that lived"),
    "sitting_at_water": Entry("Sitting at water", True, "Share of agent-ticks adjacent to water"),
    "food_directed_movement": Entry(
        "Food-directed movement", True, "Share of chosen moves that end nearer to standing food"
    ),
    "standing_food": Entry(
        "Standing food", True, "Share of items standing, second half of the run"
    ),
    "travelled_to_food": Entry(
        "Travelled to its food", False, "Median cells from where the eater was 100 ticks earlier"
    ),
    "newly_appeared_food": Entry(
        "Newly appeared food", True, "Share of eaten items that were not there 100 ticks earlier"
    ),
    "nearest_neighbour": Entry("Nearest neighbour", False, "Mean cells to the closest other agent"),
    "eat_precision": Entry("EAT precision", True, "Presses that landed, pooled over the worlds"),
    "drink_precision": Entry(
        "DRINK precision", True, "Presses that landed, pooled over the worlds"
    ),
    "action_entropy": Entry("Action entropy", False, "Bits"),
    **{
        f"{deed}_to_{whom}": Entry(f"{deed.capitalize()} {preposition} {whom}")
        for deed, preposition in (("gifts", "to"), ("attacks", "on"), ("thefts", "from"))
        for whom in ("kin", "strangers")
    },
    "signal_information": Entry(
        "Bits about food in a word", False, "Mutual information with the bearing of food in sight"
    ),
    "signal_need_information": Entry(
        "Bits about needs in a word", False, "Mutual information with the speaker's lower need"
    ),
    "event_": Entry("Events: {}"),
}
# What tells how a team fared, with the traits.
OUTCOMES = ("survival", "episode_ticks", "own_return", "group_return", "meals_per_agent")
# These are in the data files, or shown in another form.
DETAILS = {
    *("agent_steps", "eat_landed", "eat_presses", "drink_landed", "drink_presses"),
    *(f"event_{event.name.lower()}" for event in Event),
    "event_took",
}
MARKS = {"random": "r", "untrained": "u"}


def entry(measure: str) -> Entry:
    if measure in ENTRIES:
        return ENTRIES[measure]
    family, _, member = measure.partition("_")
    if found := ENTRIES.get(f"{family}_"):
        return found._replace(title=found.title.format(member))
    return Entry(measure)


def worth_showing(policies: Policies, actions: Iterable[str]) -> list[str]:
    """The measures that say something here, the built-in ones first."""
    hidden = DETAILS | {f"action_{name}" for name in actions}
    values = _values(policies)
    if values.get("births") == {0}:
        hidden |= {"alive"}
    if values.get("terminated") == {0} and len(values["episode_ticks"]) == 1:
        hidden |= {"episode_ticks"}

    def says_something(name: str) -> bool:
        zero_counts = name == "survival" or _place(name) == len(ENTRIES)
        return name not in hidden and bool(values[name] - ({None} if zero_counts else {None, 0}))

    return sorted(filter(says_something, values), key=_place)


def outcomes(policies: Policies, actions: Iterable[str]) -> list[str]:
    """The few measures that tell how agents fared, less those that never vary."""
    values = _values(policies)
    shown = worth_showing(policies, actions)
    found = [name for name in shown if name in OUTCOMES or name.startswith("trait_")]
    return [name for name in found if len(values[name]) > 1] or found


def number_text(measure: str, number: float | None, sign: str = "") -> str:
    if number is None:
        return "-"
    if entry(measure).is_share:
        return f"{100 * number:{sign}.1f}%"
    decimals = 3 - sum(abs(number) >= size for size in (1, 10, 100)) if number else 0
    return f"{number:{sign},.{decimals}f}"


def estimate_text(measure: str, summary: Mapping[str, Any] | None, sign: str = "") -> str:
    """The mean, and how far its interval reaches from it, such as "62.0% ± 4.1"."""
    if summary is None:
        return "-"
    text = number_text(measure, summary["mean"], sign)
    if summary["interval"] is None:
        return text
    reach = max(abs(end - summary["mean"]) for end in summary["interval"])
    decimals = len(text.rstrip("%").partition(".")[2])
    return f"{text} ± {reach * (100 if text.endswith('%') else 1):,.{decimals}f}"


def marks(summary: Mapping[str, Any] | None) -> str:
    """A letter for each baseline that the policy does not separate from."""
    return "".join(MARKS[name] for name in (summary or {}).get("not_separate_from", ()))


def differences(policies: Policies) -> list[tuple[str, str]]:
    """Each pair that was compared, once."""
    pairs: list[tuple[str, str]] = []
    for name, measures in policies.items():
        for other in measures["agent_steps"].get("versus", ()):
            if (other, name) not in pairs:
                pairs.append((name, other))
    return pairs


def parts(result: Mapping[str, Any]) -> list[tuple[str, Policies]]:
    """The results of each team and group that has agents, with a title."""
    return [
        (f"{kind} {name}", policies)
        for kind in ("team", "group")
        for name, policies in result[f"{kind}s"].items()
        if any(measures["agent_steps"]["mean"] for measures in policies.values())
    ]


def _values(policies: Policies) -> dict[str, set[float | None]]:
    """By measure, every value that it took."""
    values: dict[str, set[float | None]] = {}
    for measures in policies.values():
        for name, summary in measures.items():
            values.setdefault(name, set()).update(summary["per_seed"])
    return values


def _place(measure: str) -> int:
    order = list(ENTRIES)
    known = (measure, f"{measure.partition('_')[0]}_")
    return next((order.index(name) for name in known if name in ENTRIES), len(order))
