"""Runs `terrarium` with its window, and answers questions about that window.

Each line on stdin is an expression; its value goes to stdout as JSON. The answer waits until the
window has handled its events and drawn what they changed.
"""

import json
import queue
import sys
import threading

import arcade
import numpy as np
import pyglet
from pyglet.libs.x11 import xlib

from terrarium.cli import main

questions = queue.SimpleQueue()


def listen():
    for line in sys.stdin:
        questions.put(line)
    questions.put("arcade.exit()")


def answer(_):
    if questions.empty():
        return
    window = arcade.get_window()
    xlib.XSync(window._x_display, False)
    window.dispatch_events()
    player = window.player
    while (
        player.update(0) and not player.playing and (player.goal is not None or is_reading(player))
    ):
        window.stale = True
    if player.lag and not player.playing:
        return
    window.draw(0)
    window.ctx.finish()
    xlib.XSync(window._x_display, False)
    names = {
        "window": window,
        "layout": window.layout,
        "controls": window.controls,
        "player": player,
    }
    value = eval(questions.get(), {"arcade": arcade, "np": np, **names})
    print(json.dumps(value, default=lambda array: array.tolist()), flush=True)


def is_reading(player):
    lives = filter(None, map(player.life, player.shown))
    return any(life.reading for life in lives) or (
        player.comparison and player.comparison.searching
    )


if __name__ == "__main__":
    threading.Thread(target=listen, daemon=True).start()
    pyglet.clock.schedule_interval(answer, 0.01)
    main()
