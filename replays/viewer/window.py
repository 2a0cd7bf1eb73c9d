"""The arcade window: it passes events on, and draws only when something has changed."""

from collections.abc import Callable
from typing import Any

import arcade
from arcade import key

from ...engine.errors import TerrariumError
from ..container import ReplayError
from .canvas import Canvas
from .controls import Controls
from .layout import SMALLEST, Layout

_MOTIONS = {
    key.MOTION_LEFT: "left",
    key.MOTION_RIGHT: "right",
    key.MOTION_UP: "up",
    key.MOTION_DOWN: "down",
    key.MOTION_PREVIOUS_PAGE: "page up",
    key.MOTION_NEXT_PAGE: "page down",
    key.MOTION_BEGINNING_OF_LINE: "home",
    key.MOTION_BEGINNING_OF_FILE: "home",  # macOS
    key.MOTION_END_OF_LINE: "end",
    key.MOTION_END_OF_FILE: "end",
    key.MOTION_BACKSPACE: "backspace",
}
_NAMED = {key.ESCAPE: "escape", key.TAB: "tab", key.ENTER: "enter", key.NUM_ENTER: "enter"}


class Viewer(arcade.Window):
    """Keys arrive as text and motions, which follow the keyboard's layout and repeat when held."""

    def __init__(self, controls: Controls, size: tuple[int, int]) -> None:
        self.controls, self.player = controls, controls.player
        self.stale, self._shift = True, False
        title = f"Terrarium: {' and '.join(run.name for run in self.player.runs)}"
        width, height = map(max, size, SMALLEST)
        # The shapes smooth their own edges, and multisampling triples the cost on software GL.
        super().__init__(width, height, title, resizable=True, antialiasing=False, vsync=True)
        self.set_minimum_size(*SMALLEST)
        self.layout = Layout(Canvas(self.ctx), controls)
        self.player.announce = self.announce

    def announce(self, text: str) -> None:
        self.player.say(text)
        self.on_draw()
        self.flip()
        self.player.notice = None

    def attempt(self, action: Callable[..., object], *arguments: Any) -> None:
        """A user's mistake becomes a notice. A damaged replay ends the viewer, with its message."""
        self.stale = True
        try:
            action(*arguments)
        except ReplayError:
            raise
        except (TerrariumError, OSError) as error:
            self.player.playing, self.player.goal = False, None
            self.player.seek(self.player.tick)
            self.player.say(str(error), is_error=True)

    def on_update(self, delta_time: float) -> None:
        def update() -> None:
            self.stale = self.player.update(delta_time) or was_stale

        was_stale = self.stale
        self.attempt(update)
        if self.controls.closing:
            arcade.exit()

    def draw(self, delta_time: float) -> None:
        if self.stale and min(self.size) > 0:  # a minimised window may have no size
            self.stale = False
            super().draw(delta_time)

    def on_draw(self) -> None:
        self.layout.canvas.begin(
            self.ctx.screen, self.get_framebuffer_size()[0] / max(self.width, 1)
        )
        self.layout.draw()

    def on_expose(self) -> None:
        self.stale = True

    def on_resize(self, width: int, height: int) -> None:
        self.stale = True

    def on_close(self) -> None:
        self.attempt(self.controls.quit)

    def on_key_press(self, symbol: int, modifiers: int) -> None:
        self._shift = bool(modifiers & key.MOD_SHIFT)
        if symbol in _NAMED and not modifiers & (key.MOD_ALT | key.MOD_COMMAND):
            self.attempt(self.controls.press, _NAMED[symbol])
        elif symbol == key.S and modifiers & key.MOD_CTRL:  # which arrives as no text
            self.attempt(self.controls.press, "s")

    def on_text(self, text: str) -> None:
        if text.isprintable():  # Caps Lock does not count as Shift
            self.attempt(
                self.controls.press, "shift " * (self._shift and text.isalpha()) + text.lower()
            )

    def on_text_motion(self, motion: int) -> None:
        self.attempt(self.controls.press, _MOTIONS.get(motion, ""))

    def on_text_motion_select(self, motion: int) -> None:
        self.attempt(self.controls.press, f"shift {_MOTIONS.get(motion, '')}")

    def on_mouse_motion(self, x: int, y: int, dx: int, dy: int) -> None:
        widgets = self.layout.widgets
        before, widgets.pointer = widgets.at(*widgets.pointer), (x, self.height - y)
        self.stale |= bool(before or widgets.at(*widgets.pointer) or self.controls.tool)

    def on_mouse_leave(self, x: int, y: int) -> None:
        self.layout.widgets.pointer, self.stale = (-1, -1), True

    def on_mouse_press(self, x: int, y: int, button: int, modifiers: int) -> None:
        self.attempt(self.layout.press, x, self.height - y)

    def on_mouse_drag(self, x: int, y: int, dx: int, dy: int, buttons: int, modifiers: int) -> None:
        self.layout.widgets.pointer = x, self.height - y
        pan = buttons != arcade.MOUSE_BUTTON_LEFT or bool(modifiers & key.MOD_SHIFT)
        self.attempt(self.layout.drag, x, self.height - y, dx, -dy, pan)

    def on_mouse_release(self, x: int, y: int, button: int, modifiers: int) -> None:
        self.attempt(self.layout.release, x, self.height - y)

    def on_mouse_scroll(self, x: int, y: int, scroll_x: float, scroll_y: float) -> None:
        if scroll_y:
            self.attempt(self.layout.wheel, x, self.height - y, scroll_y)
