"""Between an agent's numbers and a model's words."""

import re
from collections.abc import Iterator

import numpy as np

from ....engine.arrays import Array
from ...blocks import Offsets
from ...rules import MOVES, Verb
from ..base import Interface
from .server import Messages

MAX_NUMBERS = 64  # shown of a mod's observation block

_NEEDS = ("fed", "hydrated", "energy", "health")  # to a model, "hunger 100%" would mean starving
_FEELINGS = ("fear", "anger", "joy", "pain", "frustration")
_TIES = ("teammate", "kin", "gave to you", "attacked you")
_MOVES = [Verb(code).name for code in range(MOVES)]
_MEANINGS = {
    "EAT": "eats the food on your own cell",
    "DRINK": "drinks from water next to you",
    "REST": "restores energy, which moving uses",
    "NOOP": "does nothing",
    "GIVE": "feeds an agent next to you",
    "ATTACK": "hurts an agent next to you",
    "MATE": "has a child with an agent next to you",
}
# Small models keep to the format only when they have seen it used.
_EXAMPLES = (
    ("fed 90%, hydrated 30%", "Food: none in sight.\nWater: 1 east.", "DRINK"),
    ("fed 40%, hydrated 80%", "Food: 1 north.\nWater: none in sight.", "N"),
    ("fed 35%, hydrated 90%", "Food: here.\nWater: 5 west 2 south.", "EAT"),
    ("fed 85%, hydrated 45%", "Food: none in sight.\nWater: 6 west.", "W"),
)
_WORD = re.compile(r"\w+")


class Wording:
    """For the agents of one group. It tells them nothing that their observations do not hold."""

    def __init__(self, interface: Interface) -> None:
        self._blocks = interface.blocks
        self._names = ["_".join(_WORD.findall(name.upper())) for name in interface.actions]
        self._codes = {self._names[code]: code for code in interface.permitted}

    def rules(self, goal: str) -> str:
        moves = [name for name in _MOVES if name in self._codes]
        meanings = [f"{name} {does}." for name, does in _MEANINGS.items() if name in self._codes]
        compass = [f"{', '.join(moves)} move one cell by the compass."] if moves else []
        return " ".join([goal, *compass, *meanings])

    def examples(self, every: int) -> Messages:
        turns: Messages = []
        for needs, sights, action in _EXAMPLES:
            if action in self._codes and "needs" in self._blocks:
                allowed = [name for name in self._codes if name in (*_MOVES, "REST", action)]
                seen = f"You: {needs}, energy 90%, health 100%.\n{sights}"
                turns.append({"role": "user", "content": f"{seen}\n{_request(allowed, every)}"})
                turns.append({"role": "assistant", "content": action})
        return turns

    def allowed(self, mask: Array) -> list[str]:
        return [name for name, code in self._codes.items() if mask[code]]

    def surroundings(self, observation: Array, radius: float) -> str:
        """`radius` is what the observation's offsets were divided by."""
        seen = {name: observation[span] for name, span in self._blocks.items()}
        return "\n".join(self._lines(seen, radius))

    def question(self, surroundings: str, mask: Array, every: int) -> str:
        return f"{surroundings}\n{_request(self.allowed(mask), every)}".lstrip()

    def actions_in(self, reply: str, mask: Array) -> list[int]:
        """The codes in the last line that has only actions; none if its first is not allowed now.

        Case, punctuation, a label such as "Action:" and a reasoning model's thoughts are ignored.
        """
        for line in reversed(without_thoughts(reply).upper().splitlines()):
            words = _WORD.findall(line)
            if words[:1] in (["ACTION"], ["ACTIONS"], ["ANSWER"]) and words[0] not in self._codes:
                del words[0]
            if words and all(word in self._names for word in words):
                codes = [self._codes.get(word, -1) for word in words]
                return codes if min(codes) >= 0 and mask[codes[0]] else []
        return []

    def _lines(self, seen: dict[str, Array], radius: float) -> Iterator[str]:
        if "needs" in seen:
            levels = (f"{n} {level:.0%}" for n, level in zip(_NEEDS, seen["needs"], strict=True))
            yield f"You: {', '.join(levels)}."
        for name in ("food", "water", "agents"):
            if name in seen:
                slots = seen[name].reshape(-1, 4)
                places = [_place(*slot[:2] * radius) for slot in slots if slot[3]]
                if name == "agents" and "social" in seen:
                    ties = (_named(_TIES, bits) for bits in seen["social"].reshape(-1, 4))
                    places = [
                        f"{p} ({t or 'stranger'})" for p, t in zip(places, ties, strict=False)
                    ]
                yield f"{name.capitalize()}: {'; '.join(places) or 'none in sight'}."
        if "affordances" in seen:
            unused = np.array([name not in self._codes for name in _MOVES])
            if shut := _named(_MOVES, (seen["affordances"][:MOVES] == 0) & ~unused):
                yield f"Moves that would fail: {shut}."
        if "emotions" in seen and (feelings := _named(_FEELINGS, seen["emotions"] > 0.5)):
            yield f"You feel: {feelings}."
        if "previous_action" in seen and (last := _named(self._names, seen["previous_action"])):
            yield f"Your last action: {last}."
        for name, numbers in seen.items():
            if name not in Offsets._fields:
                shown = " ".join(f"{number:.3g}" for number in numbers[:MAX_NUMBERS])
                yield f"{name}: {shown}{' …' * (len(numbers) > MAX_NUMBERS)}"


def without_thoughts(reply: str) -> str:
    """Some servers leave a reasoning model's thoughts in its reply, finished or not."""
    return reply.rpartition("</think>")[2].partition("<think>")[0]


def _request(allowed: list[str], every: int) -> str:
    form = (
        "one action"
        if every == 1
        else f"up to {every} actions on one line, one for each tick; the last is repeated"
    )
    return f"Allowed now: {', '.join(allowed)}.\nReply with nothing but {form}."


def _place(dx: float, dy: float) -> str:
    legs = ((round(dx), "east", "west"), (round(dy), "north", "south"))
    return (
        " ".join(f"{abs(n)} {plus if n > 0 else minus}" for n, plus, minus in legs if n) or "here"
    )


def _named(names: list[str] | tuple[str, ...], flags: Array) -> str:
    return ", ".join(name for name, flag in zip(names, flags, strict=True) if flag)
