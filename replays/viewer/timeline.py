"""The bottom of the window: the transport buttons, the population curve and the event marks."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...engine.arrays import Array
from . import theme
from .camera import Rect
from .player import Player
from .run import NOTABLE, Run
from .widgets import BUTTON, Widgets
from .wording import spaced

HEIGHT = 122
MARGIN = 16
LIVE_ROOM = 3000  # ticks
_EVENT_COLORS = {"died": theme.WARNING, "born": theme.NEEDS["health"]}


class Timeline:
    def __init__(
        self, widgets: Widgets, player: Player, ask: dict[str, Callable[[], None]]
    ) -> None:
        """`ask` opens the prompts for a "tick" and for the "marks"."""
        self.widgets, self.canvas, self.player, self.ask = widgets, widgets.canvas, player, ask
        self.track = Rect(0, 0, 1, 1)

    @property
    def span(self) -> tuple[int, int]:
        """As the player's, but a long live run is given room only as it needs it."""
        (first, horizon), room = self.player.span, LIVE_ROOM
        while first + room <= max(run.last for run in self.player.shown):
            room *= 2
        return first, min(horizon, first + room)

    def tick_at(self, x: float) -> int:
        first, last = self.span
        return round(first + min(max((x - self.track.x) / self.track.width, 0), 1) * (last - first))

    def x_of(self, tick: Array | float) -> Array:
        first, last = self.span
        return np.asarray(self.track.x + self.track.width * (tick - first) / max(last - first, 1))

    def draw(self, rect: Rect) -> None:
        self.track = track = Rect(rect.x + MARGIN, rect.y + 46, rect.width - 2 * MARGIN, 54)
        with self.canvas.within(rect, theme.PANEL):
            self.canvas.box(rect._replace(height=1), theme.RULE)
            with self.canvas.within(track, theme.WELL):
                self._draw_curves()
                self._draw_marks(self.player.active)
            self._draw_axis()
            self._draw_transport(rect.x + MARGIN, rect.y + 10, track.right)
            self._draw_playhead()

    def _draw_curves(self) -> None:
        track, shown = self.track, self.player.shown
        plot = Rect(track.x, track.y + 6, track.width, track.height - 19)
        peak = max(1, *(int(run.summary.population.max()) for run in shown))
        for run, color in zip(shown, theme.RUNS, strict=False):
            summary = run.summary
            start, end = float(self.x_of(run.first)), float(self.x_of(run.last))
            xs = np.append(np.arange(start, end, 3), end)
            ticks = self.x_of(summary.ticks)
            curves = [(summary.population, color)]
            if len(shown) == 1 and 1 < len(run.looks.groups) <= 8:
                colors = (theme.on_dark(theme.rgba(look.color)) for look in run.looks.groups)
                curves = list(zip(summary.groups.T, colors, strict=True))
                peak = max(1, int(summary.groups.max()))
            for counts, ink in curves:
                ys = plot.bottom - plot.height * np.interp(xs, ticks, counts) / peak
                self.canvas.area(xs, ys, plot.bottom, theme.faded(ink, 0.14))
                self.canvas.curve(xs, ys, ink)

    def _draw_marks(self, run: Run) -> None:
        summary, track = run.summary, self.track
        codes = run.marked(self.player.marks)
        others = [code for code in codes if run.kinds[code] not in _EVENT_COLORS]
        rows = [(others, theme.MUTED, 3.0)] + [
            ([code], _EVENT_COLORS[run.kinds[code]], 9.0 if run.kinds[code] == "died" else 6.0)
            for code in reversed(codes)
            if code not in others
        ]
        rows.sort(key=lambda row: -row[2])  # marks differ in height as well as colour
        for kinds, color, height in rows:
            ticks = summary.ticks[summary.events[:, kinds].any(axis=1)] + 1
            xs = np.unique(np.minimum(self.x_of(ticks), track.right - 1) // 2) * 2 + 1
            self.canvas.columns(xs, 2, track.bottom - 1 - height, track.bottom - 1, color)

    def _draw_axis(self) -> None:
        (first, last), track, player = self.span, self.track, self.player
        y = track.bottom + 11
        rough = max((last - first) * 110 / track.width, 1)
        power = 10 ** math.floor(math.log10(rough))
        gap = next(step * power for step in (1, 2, 5, 10) if step * power >= rough)
        for tick in range(-(-first // gap) * gap, last + 1, gap):
            x = float(self.x_of(tick))
            align = 0 if x < track.x + 20 else 1 if x > track.right - 30 else 0.5
            self.canvas.text(f"{tick:,}", x, y, theme.MUTED, 11, align=align)
        for x in np.unique(self.x_of(player.active.edits) // 3 * 3 + 1).tolist():
            self.canvas.marker("diamond", x, track.y, 4.5, theme.TEXT)
        if player.comparison and player.comparison.tick is not None:
            x = round(float(self.x_of(player.comparison.tick)))
            self.canvas.box(Rect(x - 1, track.y, 2, track.height), theme.DIFFERENCE)
            self.canvas.marker("diamond", x, track.y, 7, theme.DIFFERENCE)

    def _draw_playhead(self) -> None:
        player, track = self.player, self.track
        x, pointer = round(float(self.x_of(player.tick))), self.widgets.pointer[0]
        tick, run = self.tick_at(pointer), player.active
        alive = round(np.interp(tick, run.summary.ticks, run.summary.population))
        hint = f"Tick {tick:,}" + (f" · {alive:,} alive" if tick <= run.last else "")
        if self.widgets.hot(track.inset(-6), "timeline", None, hint):
            self.canvas.box(Rect(round(pointer), track.y, 1, track.height), theme.MUTED)
        self.canvas.box(Rect(x - 1, track.y - 2, 2, track.height + 4), theme.ACCENT)
        self.canvas.marker("circle", x, track.y - 1, 5, theme.ACCENT)

    def _draw_transport(self, x: float, y: float, right: float) -> None:
        player, widgets, canvas = self.player, self.widgets, self.canvas
        forward, backward = (player.playing and player.direction == way for way in (1, -1))
        for name, action, hint, icon, on in (
            ("back", lambda: player.step(-1), "Step back (Left)", "|<", False),
            ("reverse", lambda: player.play(-1), "Play backwards (R)", "<<", backward),
            (
                "play",
                player.toggle,
                "Play or pause (Space)",
                "||" if player.playing else ">",
                forward,
            ),
            ("step", lambda: player.step(1), "Step (Right)", ">|", False),
        ):
            rect = Rect(x, y, 44 if name == "play" else 32, BUTTON)
            self._draw_icon(icon, rect, widgets.button(rect, name, action, hint, label="", on=on))
            x = rect.right + 4
        middle = y + BUTTON / 2
        x += 8
        widgets.button(
            Rect(x, y, 26, BUTTON), "−", lambda: player.change_speed(-1), "Slower (Down)"
        )
        canvas.text(f"{player.speed:,} ticks/s", x + 70, middle, theme.MUTED, align=0.5)
        widgets.button(
            Rect(x + 114, y, 26, BUTTON), "+", lambda: player.change_speed(1), "Faster (Up)"
        )
        x += 156
        last = f"{player.span[1]:,}"
        room = canvas.measure(f"Tick {last}", 16, True)
        widgets.hot(Rect(x, y, room, BUTTON), "tick", self.ask["tick"], "Go to a tick (G)")
        used = canvas.text(f"Tick {player.tick:,}", x, middle, theme.TEXT, 16, bold=True)
        canvas.text(f"of {last}", x + used + 6, middle + 1, theme.MUTED)
        x += room + canvas.measure(f"of {last}") + 20

        label = "Events" if player.marks == NOTABLE else spaced(player.marks).capitalize()
        width = min(widgets.width_of(label), 130)
        right -= width + 64
        before, chooser, after = (
            Rect(right, y, 28, BUTTON),
            Rect(right + 32, y, width, BUTTON),
            Rect(right + width + 36, y, 28, BUTTON),
        )
        widgets.button(
            chooser, "marks", self.ask["marks"], "Which events are marked (M)", label=label
        )
        for rect, name, way, icon in ((before, "previous", -1, "<"), (after, "next", 1, ">")):
            hint = f"{name.capitalize()} event ({'N' if way > 0 else 'Shift+N'})"
            ink = widgets.button(rect, name, partial(player.jump, way), hint, label="")
            self._draw_icon(icon, rect, ink, 5)
        self._draw_key(x, right - 14, middle)

    def _draw_key(self, left: float, right: float, y: float) -> None:
        """What the marks mean, as far as there is room."""
        player, run = self.player, self.player.active
        happened = [
            run.kinds[code]
            for code in run.marked(player.marks)
            if run.summary.events[:, code].any()
        ]
        entries = [(name, color) for name, color in _EVENT_COLORS.items() if name in happened]
        if set(happened) - set(_EVENT_COLORS):
            entries.append(
                ("other" if player.marks == NOTABLE else spaced(player.marks), theme.MUTED)
            )
        if len(run.edits):
            entries.append(("edit", theme.TEXT))
        if player.comparison and player.comparison.tick is not None:
            entries.insert(0, ("first difference", theme.DIFFERENCE))
        for name, color in entries:
            right -= self.canvas.measure(name, 12) + 8
            if right < left:
                break
            if color in (theme.TEXT, theme.DIFFERENCE):
                self.canvas.marker("diamond", right, y, 5, color)
            else:
                self.canvas.box(Rect(round(right), y - 5, 3, 10), color)
            self.canvas.text(name, right + 8, y, theme.MUTED, 12)
            right -= 14

    def _draw_icon(self, icon: str, rect: Rect, ink: theme.Color, size: float = 6.5) -> None:
        """Of triangles and bars, since the font has no transport symbols."""
        x, y = rect.center
        x -= 3.5 * (len(icon) - 1)
        for part in icon:
            if part == "|":
                self.canvas.box(Rect(round(x - 1.5), y - 5.5, 3, 11), ink, 1)
            else:
                self.canvas.marker(
                    "triangle", x, y, size, ink, angle=math.pi / (2 if part == ">" else -2)
                )
            x += 7
