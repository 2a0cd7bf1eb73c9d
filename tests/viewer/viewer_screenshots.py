"""Makes the pictures in docs/images again: python tests/viewer/viewer_screenshots.py"""

import math
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from viewer_driver import Window, record, x_server

import terrarium

IMAGES = Path(__file__).parents[2] / "docs" / "images"
FILM = "--3d --ticks 0-96 --speed 12 --fps 20 --size 800x420 --zoom 1.3"


def keep(window, name):
    window.clear_the_view()
    Image.fromarray(window.pixels()).save(IMAGES / name, optimize=True)


def recorded(folder, scenario, policy, ticks=None):
    sim = terrarium.Simulation(scenario, seed=1, policy=policy)
    return record(sim, Path(folder, f"{policy or scenario}.replay"), ticks)


def main(policy="trained"):
    IMAGES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, x_server() as display:
        trained, greedy = (recorded(folder, "survival", name) for name in (policy, "greedy"))
        render = [sys.executable, "-m", "terrarium", "render", trained, *FILM.split()]
        subprocess.run([*render, "-o", IMAGES / "terrarium.gif", "--force"], check=True)
        with Window(display, greedy, "--tick", 1500) as window:
            window.keys("m 3 n")
            keep(window, "viewer-death.png")
            window.keys("Escape g 6 0 0 Return p")
            window.press("forager")
            window.keys("g 1 3 5 0 Return")
            window.ask("setattr(player.active, '_summary_due', 0)")
            keep(window, "viewer-branch.png")
        with Window(display, trained, "--tick", 10, "--3d") as window:
            middle = window.cell(38, 30)
            window.click(*min(window.agents().values(), key=lambda at: math.dist(at, middle)))
            window.keys("plus i i")
            keep(window, "viewer-3d.png")
        evolved = recorded(folder, "evolution", None, 6000)
        with Window(display, evolved, "--tick", 5200, "--color-by", "gene0") as window:
            keep(window, "viewer-genes.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
