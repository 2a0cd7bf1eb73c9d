"""Events, deaths and values, put into words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .biography import PLOTTED, Biography
from .run import Run

_PHRASES = {
    "born": "{subject} was born",
    "died": "{subject} died: {cause}",
    "ate": "{subject} ate",
    "drank": "{subject} drank",
    "gave": "{subject} gave to {target}",
    "mated": "{subject} mated with {target}",
    "lost_contest": "{subject} lost food to {target}",
    "food_returned": "Food returned",
    "harvested": "{subject} picked up food",
    "dropped": "{subject} dropped food",
    "took": "{subject} took from {target}",
    "said": "{subject} said word {value:g}",
}
# The moves by key: those round the arrows are the diagonals, as on a number pad.
COMPASS = {
    "up": "N", "page up": "NE", "right": "E", "page down": "SE",
    "down": "S", "end": "SW", "left": "W", "home": "NW",
}  # fmt: skip
LAST_MOVES = 100  # ticks before a death


def named(names: Sequence[str], code: float) -> str:
    return names[int(code)] if 0 <= code < len(names) else "none"


def spaced(name: str) -> str:
    return name.replace("_", " ")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_event(run: Run, event: np.void, about: int | None = None) -> str:
    """One short sentence. The agent that it is `about` is "it"."""
    kind = run.kinds[event["kind"]]
    subject, target = (
        "it" if event[who] == about else f"#{event[who]}" if event[who] else ""
        for who in ("subject", "target")
    )
    cause = spaced(named(run.replay.schema["causes"], event["value"]))
    phrase = _PHRASES.get(kind, "{subject} {kind} {target}")
    text = phrase.format(
        subject=subject, target=target, kind=spaced(kind), cause=cause, value=event["value"]
    ).strip()
    return text[:1].upper() + text[1:]


def obituary(life: Biography) -> list[tuple[str, int | None]]:
    """What led to a death: lines, each with the tick to go to in order to see it."""
    assert life.death is not None
    run, end = life.run, int(life.death["tick"]) + 1
    rows, events = life.recent(end)
    lines: list[tuple[str, int | None]] = []

    def note(what: str, tick: int) -> None:
        lines.append((f"{what} {plural(end - tick, 'tick')} before", tick))

    for kind, last in (("ate", "Last meal"), ("drank", "Last drink")):
        if kind in life.latest:
            note(last, int(life.latest[kind]["tick"]) + 1)
        else:
            lines.append((f"It never {kind}", None))
    for need in PLOTTED:
        if need in life.emptied:
            note(f"{need.capitalize()} hit zero", life.emptied[need])
    attacks = events["kind"] == run.kinds.index("attacked")
    blows = events[attacks & (events["target"] == life.agent)]
    if len(blows):
        text = f"Attacked {plural(len(blows), 'time')} lately, last by #{blows[-1]['subject']}"
        lines.append((text, int(blows[-1]["tick"]) + 1))
    actions = run.replay.schema["actions"]
    codes = [code for code, name in enumerate(actions) if name in COMPASS.values()]
    moves = rows[np.isin(rows["action"], codes) & (rows["tick"] > (life.born or 0))][-LAST_MOVES:]
    if len(moves):
        failed = moves[moves["failed"]]
        text = f"{len(failed)} of its last {plural(len(moves), 'move')} failed"
        lines.append((text, int(failed["tick"][-1]) if len(failed) else None))
    return lines


def number(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.2f}" if value == 0 or 0.01 <= abs(value) < 1e5 else f"{value:.2g}"
    return str(value)
