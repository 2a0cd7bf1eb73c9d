"""The side panel while no agent is selected: live numbers, and the key to the map."""

from functools import partial

import numpy as np

from ...engine.blueprint import Look
from . import theme
from .camera import Rect
from .looks import BY_LINEAGE, BY_TEAM, founders_of, group_of, is_set, ramp, shown_rows
from .player import Player
from .run import Run
from .widgets import Column
from .wording import describe_event, plural, spaced

LATEST_EVENTS = 6
# By the share of the day at which each ends.
_TIMES_OF_DAY = {
    0.2: "morning",
    0.3: "midday",
    0.5: "afternoon",
    0.6: "dusk",
    0.9: "night",
    1: "dawn",
}


def draw_overview(column: Column, player: Player) -> None:
    run = player.active
    state = run.state(player.tick)
    agents = state.agents
    tiles = column.take(58)
    counts = len(agents["id"]), run.count("born", player.tick), run.count("died", player.tick)
    size = 24 if max(counts) < 100_000 else 16
    for index, (label, count) in enumerate(zip(("alive", "born", "died"), counts, strict=True)):
        x = tiles.x + index * tiles.width / 3
        column.canvas.text(f"{count:,}", x, tiles.y + 20, theme.TEXT, size, bold=True)
        column.canvas.text(label, x, tiles.y + 43, theme.MUTED, 12)
    day, phase = divmod(state.tick / run.day, 1)
    time = next(name for end, name in _TIMES_OF_DAY.items() if phase < end)
    column.row(f"Day {int(day) + 1:,}, {time}", color=theme.MUTED)

    column.heading("Agents", f"by {run.label(player.coloring)}")
    sizes = np.bincount(group_of(agents), minlength=len(run.looks.groups))
    for group, look, count in zip(
        run.replay.schema["groups"], run.looks.groups, sizes, strict=False
    ):
        rect = column.row(group["name"], f"{count:,}", indent=22)
        draw_swatch(column, rect, look, None if player.coloring == BY_TEAM else theme.MUTED)
    if player.coloring == BY_LINEAGE:
        column.row(plural(len(np.unique(founders_of(agents))), "lineage"), color=theme.MUTED)
    elif player.coloring != BY_TEAM:
        rect = column.row("0", "1", color=theme.MUTED, value_color=theme.MUTED)
        steps = np.linspace(0, 1, 48)
        xs, y = rect.x + 18 + steps * (rect.width - 36), rect.center[1]
        column.canvas.columns(xs, rect.width / 48 + 1, y - 4, y + 4, ramp(steps))
    for component, look in run.looks.rings.items():
        if component in agents:
            count = is_set(agents[component], look.when).sum()
            rect = column.row(component, f"{count:,}", indent=22)
            ring = theme.on_dark(theme.rgba(look.color))
            column.canvas.marker("circle", rect.x + 7, rect.center[1], 6.5, theme.CLEAR, ring, 2)

    column.heading("Needs", "mean; 1 is satisfied")
    for need, color in theme.NEEDS.items():
        mean = float(agents["Needs"][need].mean()) if counts[0] else 0
        column.meter(need, mean, f"{mean:.2f}" if counts[0] else "–", color)

    _draw_map_key(column, player, run)
    events = run.recent_events(player.tick)
    events = events[np.isin(events["kind"], run.marked(player.marks))][-LATEST_EVENTS:]
    if len(events):
        column.heading("Latest events")
    for event in events[::-1]:
        subject = int(event["subject"])
        follow = (
            partial(player.select, subject) if run.is_agent(subject, int(event["tick"])) else None
        )
        column.row(
            describe_event(run, event), f"{event['tick'] + 1:,}", follow, value_color=theme.MUTED
        )


def _draw_map_key(column: Column, player: Player, run: Run) -> None:
    state = run.state(player.tick)
    entries = [
        (kind, look, len(shown_rows(state.tables[kind], look)), len(state.tables[kind]["id"]))
        for kind, look in run.looks.kinds.items()
        if len(state.tables[kind]["id"])
    ]
    entries += [(name, Look(layer.color), 0, 0) for name, layer in run.looks.layers.items()]
    if entries:
        column.heading("On the map", "click to hide")
    for name, look, shown, total in entries:
        value = f"{shown:,}" if shown == total else f"{shown:,} of {total:,}"
        ink = theme.faded(theme.MUTED, 0.6) if name in player.hidden else theme.TEXT
        toggle = (
            None if name == "water" else partial(player.hidden.symmetric_difference_update, {name})
        )
        value = "layer" if name in run.looks.layers else value
        rect = column.row(spaced(name), value, toggle, color=ink, value_color=ink, indent=22)
        draw_swatch(column, rect, look, ink if name in player.hidden else None)


def draw_swatch(column: Column, rect: Rect, look: Look, color: theme.Color | None = None) -> None:
    fill = color or theme.on_dark(theme.rgba(look.color))
    place, radius = (rect.x + 7, rect.center[1]), 6 if look.shape == "circle" else 7
    if look.outline:  # on a pale patch, or its dark edge would not show
        column.canvas.marker(look.shape, *place, radius + 2.5, theme.TEXT)
    edge = theme.INK if look.outline else theme.CLEAR
    column.canvas.marker(look.shape, *place, radius + look.outline, fill, edge, 2)
