"""Draws one moment of a world, in 2D or 3D. The window, pictures and films all come from here."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...engine.arrays import Array
from ...engine.blueprint import Look
from ...engine.state import State
from . import theme
from .camera import Camera, Lens, Rect
from .canvas import SHAPE_CODES, Canvas
from .ground import Ground
from .looks import BY_LINEAGE, BY_TEAM, Looks, Table, field_of, group_of, is_set, row_of, shown_rows
from .relief import FLAT_LIGHT, daylight

LONGEST_GLIDE = 2  # cells; what moved further in a tick jumped there
CROWD = 20_000  # beyond this many of a kind, those that others would cover are left out
MOST_LABELS = 200
SHAPELESS = 2.2  # points; a marker of a smaller radius shows no shape
STEADYING_TICKS = 12
DEFAULT_DAY = 500
_CIRCLE, _CROSS = SHAPE_CODES["circle"], SHAPE_CODES["cross"]


@dataclass
class Moment:
    """A state, and what is drawn with it that the state does not hold."""

    state: State
    previous: State | None = None  # the neighbouring tick that things glide from
    lag: float = 0.0  # how much of the way they have still to come
    deaths: Array = field(default_factory=lambda: np.zeros((0, 3)))  # x, y and how fresh, 0 to 1
    selected: int | None = None
    trail: Array = field(default_factory=lambda: np.zeros((0, 2)))  # its cells, oldest first
    grave: tuple[int, int] | None = None  # where it died, if it has
    noon: bool = False  # whatever the time of day

    @property
    def time(self) -> float:
        tick = self.state.tick
        return tick + self.lag * (self.previous.tick - tick) if self.previous else tick

    def places(self, kind: str, rows: Array) -> Array:
        """float32 [rows, 2]: the middles of their cells, or on the way there."""
        table = self.state.tables[kind]
        places = _cells(table).take(rows, axis=0).astype(np.float32)
        before = self.previous.tables[kind] if self.previous and self.lag else None
        if before is not None and len(before["id"]):
            same = np.array_equal(before["id"], table["id"])
            old = rows if same else before["id"].searchsorted(table["id"][rows])
            way = _cells(before).take(old, axis=0, mode="clip") - places
            glides = np.maximum(abs(way[:, 0]), abs(way[:, 1])) <= LONGEST_GLIDE
            glides &= before["id"].take(old, mode="clip") == table["id"][rows]
            places += way * (self.lag * glides)[:, None]
        return places + np.float32(0.5)

    def selected_place(self) -> tuple[float, float] | None:
        row = row_of(self.state, self.selected)
        if row is None:
            return self.grave and (self.grave[0] + 0.5, self.grave[1] + 0.5)
        x, y = self.places("agent", np.array([row]))[0].tolist()
        return x, y


class Spots(NamedTuple):
    """The entities of a kind that are in view, furthest first."""

    rows: Array
    feet: Array  # on the screen, [n, 2]
    bodies: Array  # above the feet in 3D
    radii: Array


class Scene:
    def __init__(self, canvas: Canvas, looks: Looks, day: int = DEFAULT_DAY) -> None:
        self.canvas, self.looks, self.day = canvas, looks, day
        self.ground = Ground(canvas, looks)

    def draw(
        self,
        moment: Moment,
        camera: Camera,
        rect: Rect,
        coloring: str = BY_TEAM,
        hidden: Collection[str] = (),
    ) -> None:
        """`hidden` names kinds and layers to leave out."""
        state = moment.state
        self.moment, self.lens = moment, Lens(camera, rect, self.looks.size)
        time = self.day / 4 if moment.noon else moment.time
        light = daylight(time, self.day) if camera.three_d else FLAT_LIGHT
        row, place = row_of(state, moment.selected), moment.selected_place()
        x, y = place or (0, 0)
        radius = 0.0 if row is None else float(state.agents["Sight"]["radius"][row])
        with self.canvas.within(rect, light.sky):
            self.ground.update(state, hidden)
            self.ground.draw(self.lens, light, (x, y, radius))
            self._draw_trail()
            for kind, look in self.looks.kinds.items():
                if kind != "water" and kind not in hidden:
                    self._draw_kind(kind, look)
            self._draw_deaths()
            self._draw_agents(coloring)
            if place:
                self._draw_selection(place, row)
            self._draw_words(state.agents, self.agents)

    def on_screen(self, places: Array) -> tuple[Array, Array]:
        """`Lens.project` for [n, 2] places on the ground."""
        points = np.zeros((len(places), 3), np.float32)
        points[:, :2] = places
        if self.lens.camera.three_d:
            points[:, 2] = self.ground.relief.height_at(places)
        return self.lens.project(points)

    def agents_at(self, x: float, y: float) -> list[int]:
        """The ids of the agents drawn at a point of the screen, nearest to it first."""
        distances = np.hypot(*(self.agents.bodies - (x, y)).T)
        near = np.flatnonzero(distances <= self.agents.radii + 5)
        near = near[np.argsort(distances[near], kind="stable")]
        return [int(each) for each in self.moment.state.agents["id"][self.agents.rows[near]]]

    def cell_at(self, x: float, y: float) -> tuple[int, int] | None:
        """The cell drawn at a point of the screen."""
        place = self.lens.unproject(x, y)
        if place and self.lens.camera.three_d:  # follow the ray down until it meets the ground
            relief = self.ground.relief
            levels = np.linspace(relief.heights.max() + 0.01, 0, 256)
            top = self.lens.unproject(x, y, levels[0]) or place
            ray = np.linspace(top, place, len(levels))
            place = ray[np.argmax(relief.height_at(ray) >= levels)].tolist()
        width, height = self.looks.size
        inside = place and 0 <= place[0] < width and 0 <= place[1] < height
        return (int(place[0]), int(place[1])) if place and inside else None

    def outline_cell(self, x: float, y: float) -> None:
        """Show which cell is at a point of the screen."""
        if cell := self.cell_at(x, y):
            corners, _ = self.on_screen(np.add(cell, [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]))
            self.canvas.curve(corners[:, 0], corners[:, 1], theme.INK, 2)

    def _spots(self, kind: str, rows: Array, sizes: Array, least: float) -> Spots:
        """`sizes` are in cells; `least` is the radius in points below which few things shrink."""
        feet, scales = self.on_screen(self.moment.places(kind, rows))
        rect, three_d = self.lens.rect, self.lens.camera.three_d
        reach = 2 * scales * sizes + least
        keep = np.flatnonzero(
            (scales > 0)
            & (abs(feet[:, 0] - rect.center[0]) < rect.width / 2 + reach)
            & (abs(feet[:, 1] - rect.center[1]) < rect.height / 2 + reach)
        )
        if len(keep) > CROWD and self.lens.scale < 2:
            keep = keep[_one_per_spot(feet[keep], rect)]
        if three_d:
            keep = keep[np.argsort(scales[keep], kind="stable")]
        # The fewer there are, the larger they may be without hiding one another.
        least = max(0.7, least * min(1, (rect.width * rect.height / (len(keep) + 1)) ** 0.5 / 32))
        radii = np.maximum(_radius(scales[keep]) * sizes[keep] * (1.2 if three_d else 1), least)
        feet = feet[keep]
        bodies = feet - np.outer(radii, [0, 0.9]) if three_d else feet
        return Spots(rows[keep], feet, bodies, radii)

    def _draw_bodies(
        self, spots: Spots, codes: Array, colors: Any, edges: Any, outlined: Any
    ) -> None:
        canvas, radii, three_d = self.canvas, spots.radii, self.lens.camera.three_d
        if len(radii) > MOST_LABELS and radii.max() < SHAPELESS:
            return canvas.dots(spots.bodies, radii, colors)
        if three_d and len(radii) < CROWD / 4:
            shadow, flatten = theme.faded(theme.INK, 0.3), np.sin(self.lens.camera.pitch)
            canvas.markers(_CIRCLE, spots.feet, 0.9 * radii, shadow, flatten=flatten)
        strokes = np.where(radii > 3, np.clip(0.16 * radii, 1, 2), 0) * np.where(outlined, 2, 1)
        radii = np.where(codes > _CIRCLE, 1.3, 1) * radii + strokes / 2  # pointed shapes look small
        canvas.markers(codes, spots.bodies, radii, colors, edges, strokes, shiny=three_d)

    def _draw_kind(self, kind: str, look: Look) -> None:
        table = self.moment.state.tables[kind]
        rows = shown_rows(table, look)
        spots = self._spots(kind, rows, np.full(len(rows), look.size, np.float32), 4.5 * look.size)
        codes = np.full(len(spots.rows), SHAPE_CODES[look.shape])
        edge = theme.INK if look.outline else theme.CLEAR
        self._draw_bodies(spots, codes, theme.rgba(look.color), edge, look.outline)
        self._draw_rings(table, spots)

    def _draw_agents(self, coloring: str) -> None:
        agents, looks = self.moment.state.agents, self.looks
        groups = group_of(agents)
        rows, row = np.arange(len(groups)), row_of(self.moment.state, self.moment.selected)
        if row is not None:  # on top of those that share its cell
            rows[row:] = np.roll(rows[row:], -1)
        self.agents = spots = self._spots("agent", rows, looks.sizes[groups[rows]], 5)
        groups, colors = groups[spots.rows], looks.agent_colors(agents, coloring, spots.rows)
        # The ends of a ramp are too pale for a white edge.
        dark = looks.outlined | (coloring not in (BY_TEAM, BY_LINEAGE))
        edges = np.where(dark[:, None], theme.INK, theme.PAPER).take(groups, axis=0)
        self._draw_bodies(spots, looks.codes[groups], colors, edges, looks.outlined[groups])
        self._draw_rings(agents, spots)

    def _draw_rings(self, table: Table, spots: Spots) -> None:
        rings = [(table[name], look) for name, look in self.looks.rings.items() if name in table]
        for index, (column, look) in enumerate(rings):
            ringed = is_set(column, look.when)[spots.rows]
            places, strokes = spots.bodies[ringed], np.clip(0.25 * spots.radii[ringed], 1, 3)
            radii = 1.15 * spots.radii[ringed] + strokes * (1.8 + 1.5 * index)
            shade, color = theme.faded(theme.INK, 0.45), theme.rgba(look.color)
            self.canvas.markers(_CIRCLE, places, radii + 0.7, theme.CLEAR, shade, strokes + 1.4)
            self.canvas.markers(_CIRCLE, places, radii, theme.CLEAR, color, strokes)

    def _draw_words(self, agents: Table, spots: Spots) -> None:
        """A speech bubble for each signal, where there is room to read them."""
        words = field_of(agents, "Signal", "word")
        if (
            words is not None
            and len(speaking := np.flatnonzero(words[spots.rows] >= 0)) <= MOST_LABELS
        ):
            for spot in speaking:
                (x, y), radius = spots.bodies[spot], spots.radii[spot]
                text = str(words[spots.rows[spot]])
                width = self.canvas.measure(text, 12, True) + 10
                bubble = Rect(round(x + 0.6 * radius), round(y - 0.6 * radius - 18), width, 18)
                self.canvas.box(bubble, theme.PAPER, 7, theme.faded(theme.INK, 0.6))
                self.canvas.text(text, *bubble.center, theme.INK, 12, bold=True, align=0.5)

    def _draw_deaths(self) -> None:
        deaths = self.moment.deaths[-CROWD:]
        places, scales = self.on_screen(deaths[:, :2] + 0.5)
        colors = np.tile(theme.INK, (len(deaths), 1))
        colors[:, 3] = deaths[:, 2] * (scales > 0)
        least = 5 if len(deaths) < MOST_LABELS else 1.5
        self.canvas.markers(_CROSS, places, np.maximum(_radius(scales), least), colors)

    def _draw_trail(self) -> None:
        trail, place = self.moment.trail, self.moment.selected_place()
        if len(trail) > 1 and place:
            places = np.vstack([trail[:-1] + 0.5, place])
            points, scales = self.on_screen(places)
            steps = abs(np.diff(places, axis=0)).max(axis=1)
            points[1:-1] = (points[:-2] + 2 * points[1:-1] + points[2:]) / 4  # rounds the turns
            smooth = np.convolve(steps > LONGEST_GLIDE, [1, 1, 1])[1:-1] == 0
            drawn = smooth & (scales[1:] * scales[:-1] > 0)
            colors = np.tile(theme.INK, (len(steps), 1))
            colors[:, 3] = 0.75 * np.linspace(0.35, 1, len(steps)) ** 2
            width = np.clip(0.11 * self.lens.scale, 1.5, 3)
            self.canvas.lines(
                points[:-1][drawn], points[1:][drawn], width, colors[drawn], caps=False
            )

    def _draw_selection(self, place: tuple[float, float], row: int | None) -> None:
        canvas = self.canvas
        ((x, y),), (scale,) = self.on_screen(np.array([place]))
        radius = max(_radius(scale), 5)
        if row is None:
            canvas.marker("cross", x, y, radius, theme.INK)
        for spot in np.flatnonzero(self.agents.rows == row):
            (x, y), radius = self.agents.bodies[spot], self.agents.radii[spot]
        if scale > 0:
            canvas.marker("circle", x, y, 1.3 * radius + 7, theme.CLEAR, theme.INK, 4.5)
            canvas.marker("circle", x, y, 1.3 * radius + 6, theme.CLEAR, theme.ACCENT, 2.5)


def follow(lens: Lens, moment: Moment) -> None:
    """Point the lens's camera at the selected agent, but no further than shows the map's edge."""
    place = moment.selected_place()
    if place is None:
        return
    reach = np.array([lens.rect.width, lens.rect.height]) / (2 * lens.scale)  # in cells
    # Aim at the mean of its last places, or every step would jolt the view.
    steps = int(min(reach.min() / 2, STEADYING_TICKS))
    trail = moment.trail[-steps - 1 :] + 0.5
    if steps and len(trail) > steps:
        behind = moment.state.tick - moment.time if moment.grave is None else 0
        place = trail[1:].mean(axis=0) + behind * (trail[0] - trail[-1]) / steps
    size = np.array(lens.size)
    zoom = lens.camera.zoom
    margin = size / (2 * zoom**2) if lens.camera.three_d else reach * (0.6 + 0.37 / zoom)
    margin = np.minimum(margin, size / 2)
    x, y = np.clip(place, margin, size - margin).tolist()
    lens.camera.focus = x, y


def _radius(scale: Any) -> Any:
    """Of a marker of size 1, in points. It fills a small cell, and leaves room in a large one."""
    return np.minimum(0.5 * scale, 0.33 * scale + 3)


def _cells(table: Table) -> Array:
    """int32 [entities, 2]"""
    return np.ascontiguousarray(table["Position"]).view(np.int32).reshape(-1, 2)


def _one_per_spot(places: Array, rect: Rect) -> Array:
    """The indexes of one place from each square of two points by two."""
    across, down = int(rect.width / 2) + 1, int(rect.height / 2) + 1
    x = np.clip((places[:, 0] - rect.x) / 2, 0, across - 1).astype(np.intp)
    y = np.clip((places[:, 1] - rect.y) / 2, 0, down - 1).astype(np.intp)
    last = np.full(across * down, -1)
    last[y * across + x] = np.arange(len(places))
    return np.asarray(last[last >= 0])
