"""The viewer in a real window of 1280 × 720 on software GL, and pictures with no window."""

import gc
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import terrarium
from terrarium.replays.viewer.controls import Controls
from terrarium.replays.viewer.picture import picture
from terrarium.replays.viewer.player import Player
from terrarium.replays.viewer.run import Run
from terrarium.replays.viewer.whatif import WhatIf

from ..harness import Figure, case, peak_megabytes, rate
from ..workloads import scaled


@contextmanager
def virtual_display() -> Iterator[None]:
    """Xvfb has no graphics card, so every machine measures software GL."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x720x24", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            os.environ["DISPLAY"] = f":{int(server.stdout.readline())}"
            yield
        finally:
            server.terminate()


def recorded(ticks: int, overrides: dict[str, Any] | None = None) -> Path:
    sim, path = (
        terrarium.Simulation("survival", seed=1, overrides=overrides),
        Path(f"{ticks}.replay"),
    )
    with terrarium.Recorder(sim, path):
        sim.run(ticks)
    return path


def open_window(source: Any) -> Any:
    from terrarium.replays.viewer.window import Viewer

    player = Player([Run("survival", source)])
    window = Viewer(Controls(player, WhatIf(player, Path())), (1280, 720))
    frame(window)
    return window


def frame(window: Any, seconds: float = 0) -> int:
    window.on_update(seconds)
    window.on_draw()
    window.flip()
    window.ctx.finish()
    return 1


def frames_a_second(name: str, window: Any, goal: float) -> Figure:
    """While playing at the default speed, with time passing as it would at the goal's rate."""

    def play() -> int:
        if not window.player.playing:
            window.player.play()
        return frame(window, 1 / goal)

    return Figure(f"Viewer, {name}", rate(play, clock=time.perf_counter), "frames/s", goal=goal)


@case
def playing() -> Iterator[Figure]:
    with virtual_display():
        window = open_window(terrarium.Replay.open(recorded(3000)))
        for selected, detail in ((None, ""), (1, ", following an agent")):
            window.player.open_at(300, selected)
            for three_d, view in ((False, "2D"), (True, "3D")):
                window.player.camera.three_d = three_d
                yield frames_a_second(f"survival in {view}{detail}", window, 30)
        window.close()
        window = open_window(terrarium.Recorder(terrarium.Simulation(seed=1), "live.replay"))
        window.player.select(1)
        yield frames_a_second("survival live in 2D, an agent selected", window, 30)
        window.close()
        window = open_window(terrarium.Replay.open(recorded(200, scaled("survival", 1168, 10_000))))
        yield frames_a_second("10,000 agents and 20,000 food items in 2D", window, 15)
        window.close()


def seek_about(window: Any) -> list[float]:
    """The seconds that each of 200 random seeks took, with its frame."""
    seeks = []
    for tick in np.random.default_rng(0).integers(window.player.span[1], size=200).tolist():
        start = time.perf_counter()
        window.player.seek(tick)
        frame(window)
        seeks.append(time.perf_counter() - start)
    return seeks


@case
def long_replay() -> Iterator[Figure]:
    """Opening runs from the file's name to the first frame in a new window."""
    long, longer = recorded(100_000), recorded(300_000)
    with virtual_display():
        import arcade  # noqa: F401 (its import counts as start-up)

        start = time.perf_counter()
        window = open_window(terrarium.Replay.open(long))
        opening = time.perf_counter() - start
        slow, before = 1000 * float(np.percentile(seek_about(window), 95)), peak_megabytes()
        window.player.active.close()
        window.player.runs.clear()
        window.player.add(Run("longer", terrarium.Replay.open(longer)), None)
        frame(window)
        gc.collect()
        seek_about(window)
        window.close()
    for name, value, unit, goal in (
        ("opening 100,000 ticks", opening, "s", 1),
        ("a random seek and its frame, 95th percentile", slow, "ms", 50),
        ("more memory for 300,000 ticks than for 100,000", peak_megabytes() - before, "MB", None),
    ):
        yield Figure(f"Viewer, {name}", value, unit, goal=goal, lower_is_better=True)


@case
def pictures() -> Iterator[Figure]:
    sim = terrarium.Simulation("survival", seed=1)
    state, schema = sim.state(), sim.scenario.blueprint.describe()
    speed = rate(lambda: bool(picture(state, schema).size), clock=time.perf_counter)
    yield Figure("rgb_array, survival at 640 × 640", speed, "frames/s")
