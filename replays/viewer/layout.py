"""Lays out and draws the whole window, and turns the mouse into changes to the player."""

import math
from functools import partial

import numpy as np

from . import theme, timeline
from .camera import Lens, Rect
from .canvas import Canvas
from .controls import TOOLS, Controls
from .overlays import draw_banners, draw_dialog, draw_driving, draw_hint
from .overview import draw_overview
from .run import Run
from .scene import Scene, follow
from .widgets import BUTTON, Column, Widgets

SMALLEST = 760, 520  # a window that is forced to be smaller shows a part of this
TOP_BAR = 48
MARGIN = 16
PANE_TITLE = 30
ORBIT_RATE = 0.006  # radians a point
WHEEL_ZOOM, WHEEL_SCROLL = 1.2, 48


class Layout:
    """Places are in points from the top left."""

    def __init__(self, canvas: Canvas, controls: Controls) -> None:
        self.canvas, self.controls, self.player = canvas, controls, controls.player
        self.widgets = Widgets(canvas)
        ask = {"tick": controls.ask_tick, "marks": controls.ask_marks}
        self.timeline = timeline.Timeline(self.widgets, self.player, ask)
        self.scenes: dict[Run, Scene] = {}  # of the runs that show
        self.scroll = 0.0
        self._scrolled: object = None  # what the side panel showed when it was scrolled
        self._panel = Rect(0, 0, 0, 0)
        self._grabbed: str | None = None  # "timeline" or "map", while a button is down
        self._travel = 0.0  # of the pointer since then
        controls.keys |= {
            key: partial(self._zoom, WHEEL_ZOOM**way)
            for key, way in (("+", 2), ("=", 2), ("-", -2))
        }

    def draw(self) -> None:
        width, height = map(max, self.canvas.bounds[2:], SMALLEST)
        side = 304 if width >= 1100 else 268
        stage = Rect(0, TOP_BAR, width - side, height - TOP_BAR - timeline.HEIGHT)
        self._panel = Rect(stage.right, stage.y, side, stage.height)
        self.widgets.hotspots.clear()
        self.timeline.draw(Rect(0, stage.bottom, width, timeline.HEIGHT))
        if self.player.driving:
            stage = draw_driving(self.widgets, self.controls, stage)
        self.stage = stage
        self._draw_panes(stage)
        self._draw_top_bar(Rect(0, 0, width, TOP_BAR))
        self._draw_panel(self._panel)
        draw_banners(self.widgets, self.controls, stage)
        draw_dialog(self.widgets, self.controls)
        draw_hint(self.widgets)
        self.canvas.flush()

    def _draw_panes(self, stage: Rect) -> None:
        player, shown = self.player, self.player.shown
        self.scenes = {
            run: self.scenes.get(run) or Scene(self.canvas, run.looks, run.day) for run in shown
        }
        width = stage.width / len(shown)
        title = PANE_TITLE if len(shown) > 1 else 0
        panes = {
            run: Rect(index * width, stage.y + title, width, stage.height - title)
            for index, run in enumerate(shown)
        }
        moments = {run: player.moment(run) for run in shown}
        if player.following:
            run = player.active
            follow(Lens(player.camera, panes[run], run.looks.size), moments[run])
        for index, (run, pane) in enumerate(panes.items()):
            self.scenes[run].draw(moments[run], player.camera, pane, player.coloring, player.hidden)
            if title:
                self._draw_pane_title(
                    run, pane._replace(y=stage.y, height=title), theme.RUNS[index]
                )
            if player.camera.three_d:
                self._draw_compass(pane.right - 30, pane.y + 30)
            if index:
                self.canvas.box(Rect(pane.x - 1, stage.y, 2, stage.height), theme.RULE)
            if self.controls.tool and pane.holds(*self.widgets.pointer):
                with self.canvas.within(pane):
                    self.scenes[run].outline_cell(*self.widgets.pointer)

    def _draw_compass(self, x: float, y: float) -> None:
        yaw = self.player.camera.yaw
        self.canvas.marker("circle", x, y, 13, theme.faded(theme.BACKDROP, 0.7))
        tip = x - 16 * math.sin(yaw), y - 16 * math.cos(yaw)
        self.canvas.marker("triangle", *tip, 6, theme.ACCENT, angle=-yaw)
        self.canvas.text("N", x, y, size=12, bold=True, align=0.5)

    def _draw_pane_title(self, run: Run, rect: Rect, color: theme.Color) -> None:
        player, canvas, active = self.player, self.canvas, run is self.player.active
        status = f"{len(run.state(player.tick).agents['id']):,} alive"
        if run.clamp(player.tick) != player.tick:
            status = f"at tick {run.clamp(player.tick):,} · {status}"
        with canvas.within(rect, theme.RAISED if active else theme.WELL):
            self.widgets.hot(
                rect, f"pane {run.name}", partial(player.activate, run), "Next run (Tab)"
            )
            y = rect.center[1]
            canvas.box(Rect(rect.x + MARGIN, y - 1.5, 14, 3), color, 1.5)
            used = canvas.text(status, rect.right - MARGIN, y, theme.MUTED, align=1)
            ink, room = theme.TEXT if active else theme.MUTED, rect.width - used - 62
            canvas.text(run.name, rect.x + MARGIN + 22, y, ink, bold=active, limit=room)

    def _draw_top_bar(self, rect: Rect) -> None:
        controls, player, canvas, widgets = self.controls, self.player, self.canvas, self.widgets
        keys, run, three_d = controls.keys, player.active, player.camera.three_d
        tools = [
            (tool, str(digit), purpose.capitalize(), controls.tool == tool)
            for digit, (tool, purpose) in enumerate(TOOLS.items(), 1)
        ]
        groups = (
            [("3D", "v", "2D or 3D", three_d), ("Colour", "c", "Colour agents by", False)],
            [
                *tools,
                ("Policy", "p", "Change the policy", False),
                ("Drive", "t", "Take over the selected agent", player.driving),
            ],
            [("Save", "s", "Save as a replay", False)] * bool(run.recorder)
            + [("Keys", "h", "List the keys", False)],
        )
        with canvas.within(rect, theme.PANEL):
            canvas.box(rect._replace(y=rect.bottom - 1, height=1), theme.RULE)
            right, y = rect.right - MARGIN + 4, rect.center[1]
            for group in reversed(groups):
                for name, key, hint, on in reversed(group):
                    width = widgets.width_of(name)
                    right -= width + 4
                    place = Rect(right, y - BUTTON / 2, width, BUTTON)
                    widgets.button(place, name, keys[key], f"{hint} ({key.upper()})", on=on)
                right -= 12
            x = (
                MARGIN
                + canvas.text(run.name, MARGIN, y, size=16, bold=True, limit=right - 2 * MARGIN)
                + 12
            )
            if right - x > 60:
                canvas.text(run.describe(player.tick), x, y + 1, theme.MUTED, limit=right - x)

    def _draw_panel(self, rect: Rect) -> None:
        canvas, life, inspector = self.canvas, self.player.life(), self.controls.inspector
        if (subject := (self.player.selected, inspector.page)) != self._scrolled:
            self._scrolled, self.scroll = subject, 0
        with canvas.within(rect, theme.PANEL):
            canvas.box(rect._replace(width=1), theme.RULE)
            column = Column(self.widgets, rect.x + MARGIN, rect.y + 6, rect.width - 2 * MARGIN)
            if life:
                inspector.draw_head(column, life)
            page = Rect(rect.x, column.y + 2, rect.width, rect.bottom - column.y - 2)
            with canvas.within(page):
                column.y = page.y - self.scroll
                if life:
                    inspector.draw_page(column, life)
                else:
                    draw_overview(column, self.player)
                length = column.y + self.scroll + 8 - page.y
                self._most_scroll = max(length - page.height, 0)
                self.scroll = min(self.scroll, self._most_scroll)
                if self._most_scroll:
                    share = (page.height - 8) / length
                    thumb = Rect(
                        page.right - 7, page.y + 4 + self.scroll * share, 4, page.height * share
                    )
                    canvas.box(thumb, theme.HOVERED, 2)

    # The mouse

    def press(self, x: float, y: float) -> None:
        spot, self._travel = self.widgets.at(x, y), 0
        self._grabbed = spot.name if spot else "map" if self.stage.holds(x, y) else None
        if self._grabbed == "timeline":
            self.player.playing = False
            self.player.seek(self.timeline.tick_at(x))
        elif spot and spot.action:
            self._grabbed = None
            spot.action()

    def drag(self, x: float, y: float, dx: float, dy: float, pan: bool) -> None:
        player = self.player
        self._travel += abs(dx) + abs(dy)
        if self._grabbed == "timeline":
            player.seek(self.timeline.tick_at(x))
        elif self._grabbed == "map" and self._travel > 4:
            if player.camera.three_d and not pan:
                player.camera.orbit(dx * ORBIT_RATE, dy * ORBIT_RATE)
            else:
                player.following = False
                self._lens(x, y).drag((x - dx, y - dy), (x, y))

    def release(self, x: float, y: float) -> None:
        grabbed, self._grabbed = self._grabbed, None
        if grabbed == "map" and self._travel <= 4:
            self._click(self._run_at(x, y), x, y)

    def wheel(self, x: float, y: float, turns: float) -> None:
        if self.controls.dialog:
            self.controls.press("up" if turns > 0 else "down")
        elif self._panel.holds(x, y):
            self.scroll = min(max(self.scroll - turns * WHEEL_SCROLL, 0), self._most_scroll)
        elif self.stage.holds(x, y):
            self._lens(x, y).zoom_at(WHEEL_ZOOM**turns, x, y)

    def _zoom(self, factor: float) -> None:
        lens = self._lens(*self.stage.center)
        lens.zoom_at(factor, *lens.rect.center)

    def _run_at(self, x: float, y: float) -> Run:
        under = (run for run, scene in self.scenes.items() if scene.lens.rect.holds(x, y))
        return next(under, next(iter(self.scenes)))

    def _lens(self, x: float, y: float) -> Lens:
        """Of the pane at a point, for the camera as it is now and not as it was last drawn."""
        run = self._run_at(x, y)
        return Lens(self.player.camera, self.scenes[run].lens.rect, run.looks.size)

    def _click(self, run: Run, x: float, y: float) -> None:
        player, scene = self.player, self.scenes[run]
        agents = scene.agents_at(x, y)
        if self.controls.tool:
            # A click on the original goes to the branch that has just been made from it.
            if not (player.active.is_head(player.tick) and not run.is_head(player.tick)):
                player.activate(run)
            return self.controls.use_tool(scene.cell_at(x, y), agents)
        player.activate(run)
        deaths = run.recent_deaths(player.tick)
        places, scales = scene.on_screen(np.column_stack([deaths["x"], deaths["y"]]) + 0.5)
        agents += deaths["subject"][np.hypot(*(places - (x, y)).T) <= scales / 2 + 5].tolist()
        # Clicking again goes through those that share the spot.
        after = agents.index(player.selected) + 1 if player.selected in agents else 0
        player.select(agents[after % len(agents)] if agents else None)
