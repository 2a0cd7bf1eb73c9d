"""Starts OpenGL, with a display or without, and says what to do where it cannot."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from ...engine.errors import TerrariumError

if TYPE_CHECKING:
    from arcade.gl import Context, Program

INSTALL_GL = "sudo apt-get install libegl1 libgl1 libgl1-mesa-dri libfontconfig1 libxrender1"
_LINUX = sys.platform.startswith("linux")
_lock = threading.RLock()  # pyglet and arcade keep the current context in globals
_hidden = threading.local()  # a context belongs to the thread that made it


def has_display() -> bool:
    """Whether a window can open. A DISPLAY left over from a closed connection does not count."""
    if not _LINUX:
        return True
    if not os.environ.get("DISPLAY"):
        return False
    with explaining_gl():
        from pyglet.libs.x11 import xlib

    x11: Any = xlib
    connection = x11.XOpenDisplay(None)
    if connection:
        x11.XCloseDisplay(connection)
    return bool(connection)


@contextmanager
def explaining_gl() -> Iterator[None]:
    """Around the first import of arcade and the making of a window."""
    try:
        yield
    except TerrariumError:
        raise
    except Exception as error:  # each platform and driver fails with a type of its own
        remedy = (
            f"On Debian or Ubuntu, install it with: {INSTALL_GL}"
            if _LINUX
            else "Update the graphics driver."
        )
        reason = str(error).strip().rstrip(".") or type(error).__name__
        raise TerrariumError(
            f"Drawing needs OpenGL 3.3, which did not start ({reason}). {remedy}"
        ) from error


@contextmanager
def hidden_context() -> Iterator["Context"]:
    """A context to draw in that shows nothing on the screen."""
    with _lock:
        if not hasattr(_hidden, "window"):
            _hidden.window, _hidden.process = _open_hidden(), os.getpid()
        if _hidden.process != os.getpid():  # the driver's threads are gone, so it would hang
            raise TerrariumError(
                "A process cannot draw if it was forked from one that had. "
                'Start it with multiprocessing\'s "spawn" method.'
            )
        shown = _callers_window()
        _hidden.window.switch_to()
        try:
            yield _hidden.window.ctx
        finally:
            _hidden.window.ctx.gc()
            if shown and shown.context:
                shown.switch_to()


def _callers_window() -> Any:
    """The window of a program that uses arcade too, and must get its context back."""
    import arcade

    with suppress(RuntimeError):  # there is none
        return arcade.get_window()


def _open_hidden() -> Any:
    headless = "arcade" not in sys.modules and "ARCADE_HEADLESS" not in os.environ
    headless = headless and not has_display()
    if headless:
        os.environ["ARCADE_HEADLESS"] = "1"
    try:
        with explaining_gl():
            import arcade

            shown = _callers_window()
            window = arcade.Window(16, 16, visible=False, antialiasing=False)
            arcade.set_window(shown)
            return window
    finally:
        if headless:  # arcade has read it, and child processes may want a window
            del os.environ["ARCADE_HEADLESS"]


def load_program(context: "Context", name: str) -> "Program":
    """From NAME.glsl, which holds both stages."""
    source = files(__package__).joinpath(f"{name}.glsl").read_text("utf-8")
    return context.program(
        vertex_shader=f"#version 330\n#define VERTEX\n{source}",
        fragment_shader=f"#version 330\n{source}",
    )
