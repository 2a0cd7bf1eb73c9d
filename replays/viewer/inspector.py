"""The side panel for the selected agent: its life, its components, and what it saw."""

from functools import partial
from itertools import groupby

import numpy as np

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.schema import PRESENT
from ...engine.state import State
from ..container import ReplayError
from . import theme
from .biography import PLOTTED, Biography
from .camera import Rect
from .looks import field_of, group_of
from .mind import Mind
from .overview import draw_swatch
from .player import Player
from .widgets import BUTTON, Column
from .wording import describe_event, named, number, obituary, plural, spaced

PAGES = ("Life", "Components", "Senses")
LATEST_EVENTS = 8
MOST_CHILDREN = 60
MOST_VALUES = 256  # of one field or block
_SLOT_BLOCKS = {"food": theme.FOOD, "water": theme.WATER, "agents": theme.TEAMS[0]}


class Inspector:
    def __init__(self, player: Player, mind: Mind) -> None:
        self.player, self.mind = player, mind
        self.page = PAGES[0]

    def turn(self, page: str | None = None) -> None:
        """To a page, or to the next."""
        page = page or PAGES[(PAGES.index(self.page) + 1) % len(PAGES)]
        if page == "Senses" and self.player.selected:
            self.player.await_simulator()
        self.page = page

    def draw_head(self, column: Column, life: Biography) -> None:
        player, widgets, run = self.player, column.widgets, life.run
        state, row = life.state(player.tick)
        title = column.take(34)
        status = "Reading its life…" if life.reading else "Not in this run"
        if row is not None:
            group = group_of(state.agents)[row]
            color = run.looks.agent_colors(state.agents, player.coloring, np.array([row]))[0]
            draw_swatch(column, title, run.looks.groups[group], theme.on_dark(tuple(color)))
            age = plural(0 if life.born is None else state.tick - life.born, "tick")
            verb = "lived" if life.has_died(player.tick) else "alive for"
            status = f"{run.replay.schema['groups'][group]['name']} · {verb} {age}"
        elif life.born is not None and life.born > player.tick:
            status = f"To be born at tick {life.born:,}"
        x = title.x + (0 if row is None else 22)
        column.canvas.text(f"Agent #{life.agent}", x, title.center[1], size=18, bold=True)
        close = Rect(title.right - 26, title.y + 4, 26, 26)
        ink = widgets.button(
            close, "deselect", partial(player.select, None), "Deselect (Esc)", label=""
        )
        column.canvas.marker("cross", *close.center, 5, ink)
        column.row(status, color=theme.MUTED)
        tabs = column.take(BUTTON + 10)
        x = tabs.x
        spare = (tabs.width - 8 - sum(map(widgets.width_of, PAGES))) / len(PAGES)
        for page in PAGES:
            rect = Rect(round(x), tabs.y + 8, round(widgets.width_of(page) + spare), BUTTON)
            widgets.button(
                rect, page, partial(self.turn, page), "Next page (I)", on=page == self.page
            )
            x = rect.right + 4

    def draw_page(self, column: Column, life: Biography) -> None:
        state, row = life.state(self.player.tick)
        if row is None:
            if life.born is not None and life.born > self.player.tick:
                column.y += 10
                column.row(
                    "Go to its birth", "", partial(self.player.seek, life.born), color=theme.ACCENT
                )
        elif self.page == "Life":
            self._draw_life(column, life, state, row)
        elif self.page == "Components":
            _draw_components(column, life, state, row)
        else:
            self._draw_senses(column, life, state, row)

    def _draw_life(self, column: Column, life: Biography, state: State, row: int) -> None:
        player, run, agents = self.player, life.run, state.agents
        if life.death is not None:
            end = int(life.death["tick"]) + 1
            cause = spaced(named(run.replay.schema["causes"], life.death["value"]))
            has_died = life.has_died(player.tick)
            text = f"{'Died' if has_died else 'Dies'} at tick {end:,}: {cause}"
            column.y += 10
            column.row(text, "", partial(player.seek, end), color=theme.WARNING)
            for line, tick in obituary(life) if has_died else ():
                column.row(line, "", None if tick is None else partial(player.seek, tick))
        column.heading("Needs", "over its life")
        self._draw_plot(column, life, state.tick)
        for need in PLOTTED:
            level = float(agents["Needs"][need][row])
            column.meter(need, level, f"{level:.2f}", theme.NEEDS[need])
        if (carried := field_of(agents, "Inventory", "count")) is not None:
            column.row("carrying", plural(int(carried[row]), "item"))
        if (words := field_of(agents, "Signal", "word")) is not None:
            column.row("saying", f"word {words[row]}" if words[row] >= 0 else "nothing")
        if (generations := field_of(agents, "Lineage", "generation")) is not None:
            column.row("generation", str(generations[row]))
        self._draw_family(column, life, state, row)

        rows, events = life.recent(player.tick)
        rows = rows[rows["tick"] > (life.born or 0)][::-1]
        column.heading("Last actions", "latest first")
        names = run.replay.schema["actions"]
        streaks = groupby(zip(rows["action"].tolist(), rows["failed"].tolist(), strict=True))
        column.chips(
            (
                (
                    _streak(named(names, code), len(list(same)), failed),
                    theme.WARNING if failed else theme.TEXT,
                    None,
                )
                for (code, failed), same in streaks
            ),
            lines=2,
        )
        if len(events):
            column.heading("Last events")
        for event in events[::-1][:LATEST_EVENTS]:
            tick, text = int(event["tick"]) + 1, describe_event(run, event, life.agent)
            column.row(text, f"{tick:,}", partial(player.seek, tick), value_color=theme.MUTED)

    def _draw_plot(self, column: Column, life: Biography, tick: int) -> None:
        canvas, box = column.canvas, column.take(84)._replace(height=78)
        canvas.box(box, theme.WELL, 6)
        plot, samples = box.inset(6), life.samples
        if len(samples) < 2:
            return
        first, last = int(samples["tick"][0]), int(samples["tick"][-1])
        samples = samples[np.linspace(0, len(samples) - 1, min(len(samples), 130)).astype(int)]
        xs = plot.x + plot.width * (samples["tick"] - first) / (last - first)
        for need, levels in zip(PLOTTED, samples["needs"].T, strict=True):
            canvas.curve(xs, plot.bottom - plot.height * levels.clip(0, 1), theme.NEEDS[need], 1.3)
        now = plot.x + plot.width * min(max((tick - first) / (last - first), 0), 1)
        canvas.box(Rect(round(now), box.y, 1, box.height), theme.ACCENT)
        share = min(max((column.widgets.pointer[0] - plot.x) / plot.width, 0), 1)
        pointed = round(first + share * (last - first))
        column.widgets.hot(
            box, "plot", partial(self.player.seek, pointed), f"Go to tick {pointed:,}"
        )

    def _draw_family(self, column: Column, life: Biography, state: State, row: int) -> None:
        parents = [each for each in dict.fromkeys(state.agents["Parents"][row].tolist()) if each]
        children = [child for child, born in life.children.items() if born <= self.player.tick]
        living = self.player.active.state(self.player.tick).agents["id"]
        for title, kin in (("Parents", parents), ("Children", children[-MOST_CHILDREN:])):
            if kin:
                alive = np.isin(kin, living)
                column.heading(
                    title, f"{len(children):,}" if title == "Children" else "grey if dead"
                )
                column.chips(
                    (
                        f"#{each}",
                        theme.ACCENT if lives else theme.MUTED,
                        partial(self.player.select, each),
                    )
                    for each, lives in zip(kin, alive, strict=True)
                )

    def _draw_senses(self, column: Column, life: Biography, state: State, row: int) -> None:
        run = life.run
        try:
            thoughts = self.mind.read(run, state.tick, row)
        except ReplayError:
            raise
        except TerrariumError as error:
            column.y += 10
            return column.paragraph(str(error))
        column.heading("What it saw", "north is up")
        _draw_sight(column, thoughts.blocks, thoughts.radius)
        names = run.replay.schema["actions"]
        if state.tick < run.last:
            step = run.replay.step(state.tick)
            for code in step.actions[step.ids == life.agent]:
                column.row("It chose", named(names, code), value_color=theme.ACCENT)
        column.heading("Action values", thoughts.policy)
        if thoughts.values is None:
            column.paragraph(thoughts.excuse)
        else:
            _draw_values(column, names, thoughts.values, thoughts.mask)
        if masked := [
            name for name, allowed in zip(names, thoughts.mask, strict=True) if not allowed
        ]:
            column.paragraph(f"Masked: {', '.join(masked)}")
        for name, values in thoughts.blocks.items():
            column.heading(spaced(name))
            _draw_numbers(column, values)


def _streak(name: str, count: int, failed: bool) -> str:
    return name + (" failed" if failed else "") + (f" ×{count}" if count > 1 else "")


def _draw_components(column: Column, life: Biography, state: State, row: int) -> None:
    for name, records in state.agents.items():
        fields = records.dtype.names or ()
        if not fields or (PRESENT in fields and not records[PRESENT][row]):
            continue
        column.heading(name)
        for field in fields:
            value = records[field][row]
            if (name, field) == ("Action", "code"):
                column.row(field, f"{value} ({named(life.run.replay.schema['actions'], value)})")
            elif value.size > 1:
                column.row(field)
                _draw_numbers(column, value.ravel())
            elif field != PRESENT:
                column.row(field, number(value.item()) if value.size else "")


def _draw_numbers(column: Column, values: Array) -> None:
    """In rows of four, or of a square patch's side."""
    across = {25: 5, 49: 7, 9: 3}.get(len(values), 4)
    for start in range(0, min(len(values), MOST_VALUES), across):
        rect = column.take(17)
        if column.shows(rect):
            for index, value in enumerate(values[start : start + across].tolist(), 1):
                x, ink = rect.x + index * rect.width / across, theme.TEXT if value else theme.MUTED
                text = number(value) if value else "0"
                column.canvas.text(
                    text, x, rect.center[1], ink, 12, align=1, limit=rect.width / across
                )
    if len(values) > MOST_VALUES:
        column.row(f"and {len(values) - MOST_VALUES:,} more", color=theme.MUTED)


def _draw_values(column: Column, names: list[str], values: Array, mask: Array) -> None:
    """The allowed actions, best first. Probabilities are drawn from zero, scores from the worst."""
    codes = np.flatnonzero(mask & np.isfinite(values))
    if len(codes):
        low, high = values[codes].min(), values[codes].max()
        low = 0 if low >= 0 and abs(values[codes].sum() - 1) < 1e-3 else low
        for code in codes[np.argsort(-values[codes], kind="stable")]:
            color = theme.ACCENT if values[code] == high else theme.MUTED
            share = float((values[code] - low) / (high - low or 1))
            column.meter(names[code], share, f"{values[code]:.3f}"[:6], color)


def _draw_sight(column: Column, blocks: dict[str, Array], radius: float) -> None:
    """The observation as a small map: its patches, and the nearest things in its slots."""
    canvas, rect = column.canvas, column.take(176)
    (x, y), cell = rect.center, 84 / (radius + 0.5)
    canvas.marker("circle", x, y, 84, theme.WELL, theme.RULE)
    for name, color in (("rough", theme.rgba("#6f6a52")), ("blocked", theme.HOVERED)):
        side = round(len(blocks.get(name, ())) ** 0.5)
        for index in np.flatnonzero(blocks.get(name, ())):
            north, east = np.subtract(divmod(index, side), side // 2)
            canvas.marker("square", x + east * cell, y - north * cell, 0.56 * cell, color)
    for name, code in _SLOT_BLOCKS.items():
        for east, north, _, present in blocks.get(name, np.zeros(0)).reshape(-1, 4).tolist():
            if present:
                place = x + east * radius * cell, y - north * radius * cell
                shape = {"water": "square", "food": "diamond"}.get(name, "circle")
                canvas.marker(shape, *place, max(0.45 * cell, 3), theme.on_dark(theme.rgba(code)))
    canvas.marker("circle", x, y, max(0.45 * cell, 4), theme.CLEAR, theme.ACCENT, 2)
