"""What floats over the map: menus, prompts, the list of keys, notices and hints."""

from functools import partial

from . import theme
from .camera import Rect
from .controls import DIGITS, KEYS, TOOLS, Controls, Help, Menu, Prompt
from .widgets import LINE, Column, Widgets
from .wording import COMPASS

PADDING = 18
DRIVING_LINES = 3
_ARROWS = "Arrows move; Home, End, PgUp and PgDn move diagonally"


def draw_dialog(widgets: Widgets, controls: Controls) -> None:
    dialog, bounds = controls.dialog, widgets.canvas.bounds
    if dialog is None:
        return
    widgets.hot(bounds, "outside", partial(controls.open, None))
    widgets.canvas.box(bounds, theme.faded(theme.BACKDROP, 0.55))
    if isinstance(dialog, Help):
        _draw_keys(widgets, dialog)
    elif isinstance(dialog, Prompt):
        column = _card(widgets, dialog.title, 300, 64)
        field = column.take(36)
        widgets.canvas.box(field, theme.WELL, 6, theme.ACCENT)
        used = widgets.canvas.text(dialog.typed, field.x + 10, field.center[1], size=18)
        widgets.canvas.box(Rect(round(field.x + 12 + used), field.y + 8, 1, 20), theme.ACCENT)
        column.y += 8
        column.row("Type a number, then press Enter", color=theme.MUTED)
    else:
        _draw_menu(widgets, controls, dialog)


def _card(widgets: Widgets, title: str, width: float, height: float) -> Column:
    """In the middle of the window, with that much room under its title."""
    bounds, height = widgets.canvas.bounds, height + 32 + 2 * PADDING
    width = min(width, bounds.width - 16)
    rect = Rect((bounds.width - width) // 2, (bounds.height - height) // 2, width, height)
    widgets.card(rect)
    column = Column(widgets, rect.x + PADDING, rect.y + PADDING, width - 2 * PADDING)
    head = column.take(32)
    widgets.canvas.text(title, head.x, head.y + 10, size=15, bold=True, limit=head.width)
    return column


def _draw_menu(widgets: Widgets, controls: Controls, menu: Menu) -> None:
    room = int((widgets.canvas.bounds.height - 100) // (LINE + 4))
    first = min(max(menu.place - room // 2, 0), max(len(menu.options) - room, 0))
    options = list(enumerate(menu.options.items()))[first : first + room]
    column = _card(widgets, menu.title, 340, len(options) * (LINE + 4) - 4)
    for index, (label, action) in options:
        color = theme.ACCENT if index == menu.place else theme.TEXT
        rect = column.row(label, "", partial(controls.choose, action), color=color, indent=26)
        widgets.canvas.text(DIGITS[index : index + 1], rect.x, rect.center[1], theme.MUTED)
        column.y += 4


def _draw_keys(widgets: Widgets, dialog: Help) -> None:
    sections = list(KEYS.items())
    halves = sections[:2], sections[2:]
    height = max(sum(32 + LINE * len(keys) for _, keys in half) for half in halves)
    card = _card(widgets, dialog.title, 700, height - 18)
    for index, half in enumerate(halves):
        width = card.width / 2
        column = Column(widgets, card.x + index * (width + 8), card.y - 18, width - 8)
        for title, keys in half:
            column.heading(title)
            for key, meaning in keys:
                rect = column.row(meaning, indent=86)
                widgets.canvas.text(key, rect.x, rect.center[1], theme.ACCENT)


def draw_driving(widgets: Widgets, controls: Controls, stage: Rect) -> Rect:
    """The keys for an agent that was taken over, under the map. Returns the room left above."""
    keys = {action: key for key, action in controls.orders().items()}
    chips = [
        (f"{keys.get(name, '')} {name}".strip(), theme.TEXT, partial(controls.whatif.order, name))
        for name in controls.whatif.actions()
        if name not in COMPASS.values()
    ]
    trial = Column(widgets, 0, 2 * LINE + 14, stage.width - 2 * PADDING)
    list(trial.flow(chips, DRIVING_LINES))
    rect = stage._replace(y=stage.bottom - trial.y, height=trial.y)
    with widgets.canvas.within(rect, theme.PANEL):
        widgets.canvas.box(rect._replace(height=2), theme.ACCENT)
        column = Column(widgets, rect.x + PADDING, rect.y + 8, trial.width)
        title = f"You are agent #{controls.player.selected}. Each key plays a tick."
        column.row(title, "Esc lets go", value_color=theme.MUTED)
        column.row(_ARROWS, color=theme.MUTED)
        column.chips(chips, DRIVING_LINES)
    return stage._replace(height=stage.height - rect.height)


def draw_banners(widgets: Widgets, controls: Controls, stage: Rect) -> None:
    """From the bottom of the map up: the tool in hand, then the notice."""
    player, bottom = controls.player, stage.bottom - 12
    if controls.tool:
        text = f"Click the map to {TOOLS[controls.tool]}. Esc puts the tool down."
        bottom = _banner(widgets, text, stage, bottom, theme.ACCENT)
    if player.notice:
        edge = theme.WARNING if player.notice.is_error else theme.RULE
        _banner(widgets, player.notice.text, stage, bottom, edge)


def _banner(widgets: Widgets, text: str, stage: Rect, bottom: float, edge: theme.Color) -> float:
    """Returns where the next one may end."""
    canvas, room = widgets.canvas, min(stage.width - 52, 620)
    lines = list(widgets.wrap(text, room))[:6]
    width, height = min(max(map(canvas.measure, lines)), room) + 28, LINE * len(lines) + 14
    rect = Rect(round(stage.center[0] - width / 2), bottom - height, width, height)
    canvas.box(rect, theme.PANEL, 10, edge)
    for index, line in enumerate(lines):
        canvas.text(line, rect.x + 14, rect.y + 7 + LINE * (index + 0.5), limit=room)
    return rect.y - 8


def draw_hint(widgets: Widgets) -> None:
    canvas, spot = widgets.canvas, widgets.at(*widgets.pointer)
    if spot and spot.hint:
        width = canvas.measure(spot.hint, 12) + 16
        x = min(max(widgets.pointer[0] - width / 2, 4), canvas.bounds.width - width - 4)
        y = spot.rect.bottom + 6 if spot.rect.y < 200 else spot.rect.y - 28
        rect = Rect(round(x), y, width, 22)
        canvas.box(rect, theme.TEXT, 5)
        canvas.text(spot.hint, *rect.center, theme.INK, 12, align=0.5)
