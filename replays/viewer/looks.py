"""How each thing in a state is drawn: as its mod asked, or else by default."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from ...engine.arrays import Array
from ...engine.blueprint import Look
from ...engine.errors import unknown
from ...engine.schema import PRESENT
from ...engine.state import State
from . import theme
from .canvas import SHAPE_CODES

Table = Mapping[str, Array]
BY_TEAM, BY_LINEAGE = "team", "lineage"
CLOSE_CELLS = 26
_RAMP = np.array([theme.rgba(code) for code in theme.RAMP])
_GOLDEN = 0.6180339887  # steps of this share of the hue circle keep neighbours far apart


@dataclass(frozen=True)
class LayerLook:
    color: str
    blocks: bool
    given: bool  # by its mod


class Looks:
    """Read from a replay's schema, which is `Blueprint.describe()`."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self.schema = schema
        self.size: tuple[int, int] = schema["width"], schema["height"]
        given = {name: Look(**look) for name, look in schema["looks"].items()}
        spare = cycle(theme.SPARE)
        default = {
            "kind.food": Look(theme.FOOD, "circle", 0.56, when="Food.standing"),
            "kind.water": Look(theme.WATER),
        }
        position = schema["kinds"]["agent"]["Position"]  # a mod may have its own of that name
        self.kinds = {
            kind: (default | given).get(f"kind.{kind}") or Look(next(spare), "diamond", 0.7)
            for kind, components in schema["kinds"].items()
            if kind != "agent" and components.get("Position") == position
        }
        self.layers = {
            name: LayerLook(look.color if look else next(spare), layer["blocks"], bool(look))
            for name, layer in schema["layers"].items()
            if name != "terrain"
            for look in [given.get(f"layer.{name}")]
        }
        self.rings = {
            name.removeprefix("component."): look
            for name, look in given.items()
            if name.startswith("component.")
        }
        teams = list(dict.fromkeys(group["team"] for group in schema["groups"]))
        self.groups = [
            given.get(f"group.{group['name']}")
            or given.get("kind.agent")
            or _team_look(teams.index(group["team"]), _rank_in_team(schema["groups"], index))
            for index, group in enumerate(schema["groups"])
        ]
        self._colors: Array = np.array([theme.rgba(look.color) for look in self.groups], np.float32)
        self.codes = np.array([SHAPE_CODES[look.shape] for look in self.groups])
        self.sizes = np.array([look.size for look in self.groups], np.float32)
        self.outlined = np.array([look.outline for look in self.groups])

    @property
    def colorings(self) -> list[str]:
        """What agents can be coloured by."""
        genes = 0
        match self.schema["kinds"]["agent"].get("Genome"):
            case [["genes", _, [count]]]:
                genes = count
        return [BY_TEAM, BY_LINEAGE, *(f"gene {index}" for index in range(genes)), *theme.NEEDS]

    @property
    def close_zoom(self) -> float:
        """The zoom at which an agent and what it sees fill the view."""
        return max(max(self.size) / CLOSE_CELLS, 1)

    def coloring_named(self, name: str) -> str:
        """Accepts "gene3" and "gene-3" for "gene 3", which a shell would split."""
        by_letters = {_letters(coloring): coloring for coloring in self.colorings}
        if _letters(name) not in by_letters:
            raise unknown("colouring", name, by_letters)
        return by_letters[_letters(name)]

    def agent_colors(self, agents: Table, coloring: str, rows: Array) -> Array:
        """[rows, 4]"""
        if coloring == BY_TEAM:
            return np.asarray(self._colors.take(group_of(agents)[rows], axis=0))
        if coloring == BY_LINEAGE:
            return lineage_colors(founders_of(agents)[rows])
        if coloring in theme.NEEDS:
            return ramp(agents["Needs"][coloring][rows])
        return ramp(agents["Genome"]["genes"][rows, int(coloring.split()[1])])


def group_of(agents: Table) -> Array:
    return agents["Team"]["group"]


def shown_rows(table: Table, look: Look) -> Array:
    """The rows of a kind that its look says to draw."""
    component, _, field = (look.when or "").partition(".")
    if component not in table:
        return np.arange(len(table["id"]))
    return np.flatnonzero(is_set(table[component], field))


def is_set(column: Array, field: str | None) -> Array:
    """For each entity, whether it has the component, with any of `field` other than zero."""
    flags = np.ones(len(column), bool)
    for name in {PRESENT, field} & set(column.dtype.names or ()):
        flags &= column[str(name)].any(axis=tuple(range(1, column[str(name)].ndim)))
    return flags


def field_of(table: Table, component: str, field: str) -> Array | None:
    """A built-in mod's field of whole numbers; None in a run without that mod."""
    if component not in table or field not in (table[component].dtype.names or ()):
        return None
    values = table[component][field]  # another mod may have used the names
    return values if values.ndim == 1 and values.dtype.kind in "iu" else None


def row_of(state: State, agent: int | None) -> int | None:
    """Where an agent is in the state's arrays; None unless it is alive."""
    ids = state.agents["id"]
    row = int(ids.searchsorted(agent or 0))
    return row if row < len(ids) and ids[row] == agent else None


def founders_of(agents: Table) -> Array:
    """The id that names each agent's lineage: its founder's, or without a record its parent's."""
    if (founders := field_of(agents, "Lineage", "founder")) is not None:
        return founders
    return np.where(agents["Parents"]["first"] > 0, agents["Parents"]["first"], agents["id"])


def lineage_colors(founders: Array) -> Array:
    hue = (founders * _GOLDEN)[:, None] + [0, 1 / 3, 2 / 3]
    lightness = 0.36 + 0.11 * (founders % 3)[:, None]
    return np.column_stack([lightness + 0.34 * np.cos(2 * np.pi * hue), np.ones(len(founders))])


def ramp(values: Array) -> Array:
    """Colours for values from 0 to 1."""
    stops = np.linspace(0, 1, len(_RAMP))
    return np.column_stack([np.interp(values, stops, channel) for channel in _RAMP.T])


def _team_look(team: int, rank: int) -> Look:
    """A colour for the team; its groups differ in shape."""
    shape = theme.TEAM_SHAPES[(team + 2 * rank) % len(theme.TEAM_SHAPES)]
    return Look(theme.TEAMS[team % len(theme.TEAMS)], shape, 1.0)


def _rank_in_team(groups: list[dict[str, Any]], index: int) -> int:
    return sum(group["team"] == groups[index]["team"] for group in groups[:index])


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
