"""Opens the window on some runs, and tidies up when it closes."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from .controls import Controls
from .graphics import explaining_gl
from .player import Player
from .run import Run
from .whatif import WhatIf

if TYPE_CHECKING:
    from ...scenarios.policies import PolicyChoice
    from ...scenarios.scenario import Scenario


def start_run(scenario: "Scenario", seed: int, policy: "PolicyChoice", path: Path) -> Run:
    """A live run, recorded at `path` so that it can be scrubbed."""
    from ...scenarios.simulation import Simulation
    from ..recorder import Recorder

    sim = Simulation(scenario, seed=seed, policy=policy)
    return Run(scenario.name, Recorder(sim, path), scenario.mods, dict(sim.batch.policy_specs))


def show(player: Player, whatif: WhatIf, size: tuple[int, int]) -> None:
    """Returns when the window has closed. Raises what stopped a simulation, if anything did."""
    os.environ.pop("ARCADE_HEADLESS", None)  # or the window would run unseen, for ever
    try:
        with explaining_gl():
            import arcade

            from .window import Viewer

            window = Viewer(Controls(player, whatif), size)
        try:
            window.on_draw()  # a click may come before the first frame, and needs the layout
            arcade.run()
        finally:
            window.close()
            # Also after Ctrl-C or a failure, when nobody could be asked about unsaved changes.
            if whatif.output or any(run.unsaved for run in player.runs):
                whatif.save(always=whatif.output is not None)
    finally:
        for run in player.runs:
            run.close()
    for run in player.runs:
        if run.failure:
            raise run.failure
