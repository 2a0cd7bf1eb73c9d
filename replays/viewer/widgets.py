"""Buttons and columns of text. They are laid out anew on each frame, and note where clicks land."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from . import theme
from .camera import Rect
from .canvas import Canvas
from .theme import Color

Action = Callable[[], object]
Chip = tuple[str, Color, Action | None]  # a small label, which may be clickable
LINE = 20  # points from one line of a column to the next
BUTTON = 28  # points high


class Hotspot(NamedTuple):
    rect: Rect
    name: str
    action: Action | None  # None only keeps clicks from what lies beneath
    hint: str = ""


class Widgets:
    def __init__(self, canvas: Canvas) -> None:
        self.canvas = canvas
        self.pointer = (-1.0, -1.0)
        self.hotspots: list[Hotspot] = []

    def at(self, x: float, y: float) -> Hotspot | None:
        return next((spot for spot in reversed(self.hotspots) if spot.rect.holds(x, y)), None)

    def hot(self, rect: Rect, name: str, action: Action | None, hint: str = "") -> bool:
        """Make the part of `rect` that shows clickable. Returns whether the pointer is on it."""
        clip = self.canvas.clip
        top, bottom = max(rect.y, clip.y), min(rect.bottom, clip.bottom)
        rect = Rect(rect.x, top, rect.width, bottom - top)
        self.hotspots.append(Hotspot(rect, name, action, hint))
        return rect.holds(*self.pointer)

    def width_of(self, label: str) -> float:
        return round(self.canvas.measure(label)) + 20

    def button(
        self,
        rect: Rect,
        name: str,
        action: Action,
        hint: str = "",
        *,
        label: str | None = None,
        on: bool = False,
    ) -> Color:
        """Labelled with its name unless told otherwise. Returns the colour for an icon on it."""
        hovered = self.hot(rect, name, action, hint)
        fill = theme.ACCENT if on else theme.HOVERED if hovered else theme.RAISED
        ink = theme.INK if on else theme.TEXT
        self.canvas.box(rect, fill, 6)
        if label != "":
            self.canvas.text(label or name, *rect.center, ink, align=0.5, limit=rect.width - 6)
        return ink

    def card(self, rect: Rect, edge: Color = theme.RULE) -> None:
        """A panel that floats over the map."""
        self.hot(rect, "card", None)
        self.canvas.box(rect, theme.PANEL, 10, edge)

    def wrap(self, text: str, width: float, size: float = 13) -> Iterator[str]:
        line = ""
        for word in text.split():
            if line and self.canvas.measure(f"{line} {word}", size) > width:
                yield line
                line = word
            else:
                line = f"{line} {word}".lstrip()
        yield line


class Column:
    """Lays things out from the top down."""

    def __init__(self, widgets: Widgets, x: float, y: float, width: float) -> None:
        self.widgets, self.canvas = widgets, widgets.canvas
        self.x, self.y, self.width = x, y, width

    def take(self, height: float) -> Rect:
        self.y += height
        return Rect(self.x, self.y - height, self.width, height)

    def shows(self, rect: Rect) -> bool:
        return rect.bottom > self.canvas.clip.y and rect.y < self.canvas.clip.bottom

    def heading(self, text: str, note: str = "") -> None:
        self.y += 12
        rect = self.take(LINE)
        used = self.canvas.text(
            note, rect.right, rect.center[1], theme.MUTED, 11, align=1, limit=0.6 * rect.width
        )
        self.canvas.text(
            text.upper(),
            rect.x,
            rect.center[1],
            theme.MUTED,
            11,
            bold=True,
            limit=rect.width - used - 8,
        )

    def row(
        self,
        label: str,
        value: str = "",
        action: Action | None = None,
        *,
        color: Color = theme.TEXT,
        value_color: Color = theme.TEXT,
        indent: float = 0,
    ) -> Rect:
        """A label on the left and a value on the right."""
        rect = self.take(LINE)
        if self.shows(rect):
            wide = Rect(rect.x - 6, rect.y, rect.width + 12, rect.height)
            if action and self.widgets.hot(wide, label, action):
                self.canvas.box(wide, theme.RAISED, 4)
            y, room = rect.center[1], rect.width - indent
            used = self.canvas.text(value, rect.right, y, value_color, align=1, limit=0.7 * room)
            self.canvas.text(
                label, rect.x + indent, y, color, limit=room - used - (8 if value else 0)
            )
        return rect

    def paragraph(self, text: str, color: Color = theme.MUTED) -> None:
        for line in self.widgets.wrap(text, self.width):
            self.row(line, color=color)

    def meter(
        self, label: str, share: float, value: str, color: Color, ink: Color = theme.TEXT
    ) -> None:
        rect = self.take(LINE)
        if self.shows(rect):
            track = Rect(rect.x + 70, rect.center[1] - 3, rect.width - 118, 6)
            self.canvas.text(label, rect.x, rect.center[1], ink, limit=66)
            self.canvas.text(value, rect.right, rect.center[1], ink, align=1, limit=46)
            self.canvas.box(track, theme.RAISED, 3)
            if share > 0:
                self.canvas.box(track._replace(width=max(min(share, 1) * track.width, 3)), color, 3)

    def flow(self, chips: Iterable[Chip], lines: int) -> Iterator[tuple[Chip, Rect]]:
        """Takes a place for each chip that fits in that many lines."""
        x, line = self.x + self.width, Rect(0, 0, 0, 0)
        for chip in chips:
            width = min(round(self.canvas.measure(chip[0], 12)) + 12, self.width)
            if x + width > self.x + self.width:
                if (lines := lines - 1) < 0:
                    break
                x, line = self.x, self.take(24)
            yield chip, Rect(x, line.y + 2, width, 20)
            x += width + 4

    def chips(self, chips: Iterable[Chip], lines: int = 1000) -> None:
        for (text, color, action), rect in self.flow(chips, lines):
            if self.shows(rect):
                hovered = action and self.widgets.hot(rect, text, action)
                self.canvas.box(rect, theme.HOVERED if hovered else theme.RAISED, 5)
                self.canvas.text(text, *rect.center, color, 12, align=0.5, limit=rect.width - 4)
