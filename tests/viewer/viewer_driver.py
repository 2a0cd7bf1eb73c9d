"""A real viewer window on a real X server, worked with real keys and a real mouse."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageGrab

import terrarium
from terrarium.replays.viewer.graphics import INSTALL_GL

REMOTE = Path(__file__).with_name("viewer_remote.py")


def record(sim, path, ticks=None):
    with terrarium.Recorder(sim, path):
        sim.run(ticks)
    return path


def is_color(pixel, code, within=3):
    return bool((abs(pixel.astype(int) - list(bytes.fromhex(code[1:]))) <= within).all())


def at(pixels, place):
    return pixels[int(place[1]), int(place[0])]


def lacking(what):
    """Skip, with the line that mends it. In CI nothing skips."""
    message = f"Needs {what}: {INSTALL_GL} xvfb xauth xdotool"
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)


@contextmanager
def x_server():
    """Yields the name of a free display."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        lacking("Xvfb and xdotool")
    command = "Xvfb -displayfd 1 -screen 0 1920x1200x24 -nolisten tcp -noreset"
    with subprocess.Popen(
        command.split(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


class Window:
    """`terrarium view ARGUMENTS`, until the `with` ends."""

    def __init__(self, display, *arguments, cwd=None):
        self.display = display
        self.env = {**os.environ, "DISPLAY": display}
        self.process = subprocess.Popen(
            [sys.executable, REMOTE, "view", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self.env,
            cwd=cwd,
            text=True,
        )

    def __enter__(self):
        try:
            self.id = self.ask("window._window")
            self.xdotool("windowmove", self.id, 0, 0, "windowfocus", "--sync", self.id)
            self.clear_the_view()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def ask(self, expression):
        """Its value, given `window`, `layout`, `controls` and `player`."""
        print(expression, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def finish(self):
        """The exit status and what it wrote to stderr, once it has closed."""
        return self.process.wait(timeout=60), self.process.stderr.read()

    def xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.env, check=True, timeout=60)

    def keys(self, names):
        self.xdotool("key", *names.split())

    def click(self, x, y, button=1):
        self.xdotool("mousemove", round(x), round(y), "click", "--delay", 0, button)

    def drag(self, start, end, button=1):
        moves = [
            ["mousemove", *np.round(place).astype(int)] for place in np.linspace(start, end, 3)
        ]
        self.xdotool(*moves[0], "mousedown", button, *moves[1], *moves[2], "mouseup", button)

    def press(self, name):
        """Click the button, row or chip of that name."""
        spots = self.ask("{spot.name: spot.rect.center for spot in layout.widgets.hotspots}")
        self.click(*spots[name])

    def clear_the_view(self):
        """Take the pointer and the notice off the map."""
        self.xdotool("mousemove", 1919, 1199)
        self.ask("setattr(player, 'notice', None), setattr(window, 'stale', True)")

    def resize(self, width, height):
        self.xdotool("windowsize", "--sync", self.id, width, height)

    def agents(self, run="player.active"):
        """Where each agent is drawn, by id."""
        scene = f"layout.scenes[{run}]"
        ids, places = self.ask(
            f"{scene}.moment.state.agents['id'][{scene}.agents.rows], {scene}.agents.bodies"
        )
        return dict(zip(ids, places, strict=True))

    def cell(self, x, y, run="player.active"):
        """Where the middle of a cell is drawn."""
        return self.ask(f"layout.scenes[{run}].on_screen(np.array([[{x}, {y}]]) + 0.5)[0][0]")

    def pixels(self):
        """What the X server shows, [height, width, 3]."""
        size = self.ask("window.size")
        return np.array(ImageGrab.grab((0, 0, *size), xdisplay=self.display).convert("RGB"))
