"""Maps drawn in text."""

from dataclasses import dataclass
from statistics import mode

import numpy as np

from ..components import Terrain
from ..engine.arrays import Array
from ..engine.state import State
from .reading import Reader
from .schema import MAX_CELLS, MAX_SIDE

LAND, ROUGH, WATER, WALL, FOOD = SYMBOLS = ".^~#*"
_KEY = ("world", "map")


@dataclass(frozen=True)
class AsciiMap:
    characters: Array  # code points, [y, x], with y up

    def where(self, symbol: str) -> Array:
        """The (x, y) of each cell drawn as `symbol`, in reading order: [2, cells]."""
        rows, x = np.nonzero(self.characters[::-1] == ord(symbol))
        return np.array([x, len(self.characters) - 1 - rows])

    def terrain(self) -> Array:
        rough, wall = self.characters == ord(ROUGH), self.characters == ord(WALL)
        return np.asarray(rough * np.uint8(Terrain.ROUGH) + wall * np.uint8(Terrain.WALL))

    def passable_cells(self) -> int:
        return int(np.count_nonzero(~np.isin(self.characters, (ord(WATER), ord(WALL)))))


def read_map(text: str, group_symbols: str, reader: Reader) -> AsciiMap | None:
    """The map, or None after noting what is wrong with it."""
    source = reader.source_of(*_KEY)
    # TOML drops a line break straight after the opening quotes.
    opens_alone = source is not None and any(
        f"{quotes}\n{text[:40]}" in source.text for quotes in ('"""', "'''")
    )
    rows = [
        (number + opens_alone, line.strip())
        for number, line in enumerate(text.split("\n"))
        if line.strip()
    ]
    if not rows:
        reader.note(_KEY, "the map is empty. Draw at least one row.")
        return None
    width = mode(len(row) for _, row in rows)
    if max(width, len(rows)) > MAX_SIDE or width * len(rows) > MAX_CELLS:
        limit = f"{MAX_SIDE:,} cells a side and {MAX_CELLS:,} in all"
        reader.note_without_value(_KEY, f"the map is {width} by {len(rows)}; the limit is {limit}.")
        return None
    known, sound = set(SYMBOLS + group_symbols), True
    for index, (down, row) in enumerate(rows, 1):
        problem = ""
        if strangers := set(row) - known:
            column = min(map(row.index, strangers))
            problem = (
                f"row {index} has {row[column]!r} in column {column + 1}. Use . land, ^ rough, "
                "~ water, # wall, * food, or the `symbol` of a group."
            )
        elif len(row) != width:
            problem = f"row {index} is {len(row)} cells wide, but most rows are {width}."
        if problem:
            sound = False
            reader.note_without_value(_KEY, problem, down)
    if not sound:
        return None
    joined = "".join(row for _, row in reversed(rows)).encode("utf-32-le", "surrogatepass")
    return AsciiMap(np.frombuffer(joined, "<u4").reshape(len(rows), width))


def draw_map(state: State, group_symbols: list[str]) -> str:
    """A world in the same notation, with a symbol per group for its agents."""
    cells = np.array([LAND, ROUGH, WALL])[np.minimum(state.layers["terrain"], Terrain.WALL)]
    food, agents = state.tables["food"], state.agents
    for position, symbol in (
        (state.tables["water"]["Position"], WATER),
        (food["Position"][food["Food"]["standing"]], FOOD),
        (agents["Position"], np.array(group_symbols)[agents["Team"]["group"]]),
    ):
        cells[position["y"], position["x"]] = symbol
    return "\n".join("".join(row) for row in cells[::-1])
