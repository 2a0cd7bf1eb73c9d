"""Changes to a run. A change to the past starts a branch, which is recorded like any run."""

import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ...engine.errors import TerrariumError
from .looks import row_of, shown_rows
from .player import Player
from .run import Run

if TYPE_CHECKING:
    from ...scenarios.policies import PolicyChoice, PolicySpec
    from ...scenarios.simulation import Simulation

Cell = tuple[int, int]


class WhatIf:
    """`folder` holds the recordings until they are saved, to `output` or under their own names."""

    def __init__(
        self, player: Player, folder: Path, output: Path | None = None, force: bool = False
    ) -> None:
        self.player, self.folder, self.output, self.force = player, folder, output, force
        self.group = 0  # of the agents that are placed
        self.saved: dict[Run, Path] = {}

    def branch(self, policy: "PolicyChoice" = None) -> Run:
        """Continue the active run from the tick that shows, beside the original."""
        self.player.announce("Branching…")
        self.player.await_simulator()
        from ..fork import fork

        player, parent = self.player, self.player.active
        if parent.pending and not parent.failure:  # so that the branch keeps those edits
            parent.step()
            player.seek(player.tick + (player.tick == parent.last - 1))
        tick, path = parent.clamp(player.tick), self.folder / f"{len(player.runs)}.replay"
        policy = policy or parent.policy_at(tick)
        recorder = fork(parent.replay, tick, path, mods=parent.mods, policy=policy, force=True)
        run = Run(f"{parent.name.partition('-branch-')[0]}-branch-{tick}", recorder, parent.mods)
        run.choices = {at: each for at, each in parent.choices.items() if at < tick} | {
            tick: policy
        }
        run.choices.setdefault(0, policy)
        run.horizon = max(run.horizon, parent.horizon)
        run.extend()
        player.add(run, parent, same_until=tick)
        player.playing = False
        player.seek(tick)
        player.say(f"Branched at tick {tick:,}. Space continues it, and S saves it.")
        return run

    def add_food(self, cell: Cell) -> None:
        self._edit(lambda sim: sim.apply("add_food", x=cell[0], y=cell[1]))

    def add_agent(self, cell: Cell) -> None:
        group = self.player.active.replay.schema["groups"][self.group]["name"]
        self._edit(lambda sim: sim.apply("add_agent", x=cell[0], y=cell[1], group=group))

    def remove(self, cell: Cell, agents: list[int]) -> None:
        """The first of `agents`, or else what lies on the cell, water last."""
        run = self.player.active
        found = list(agents)
        for kind, look in sorted(run.looks.kinds.items(), key=lambda each: each[0] == "water"):
            table = run.state(self.player.tick).tables[kind]
            rows = shown_rows(table, look)
            places = table["Position"][rows]
            found += table["id"][rows[(places["x"] == cell[0]) & (places["y"] == cell[1])]].tolist()
        if not found:
            raise TerrariumError(f"There is nothing to remove on {cell}.")
        self._edit(lambda sim: sim.apply("remove", entity=found[0]))

    def policy_options(self) -> dict[str, "PolicySpec"]:
        """By label: the policy that the user passed, and those that the scenario has by name."""
        self.player.await_simulator()
        from ...scenarios.policies import EXTERNAL, policy_names
        from ..rebuild import ONLY_ON_REQUEST, simulation_at

        run = self.player.active
        sim = simulation_at(run.replay, run.first, mods=run.mods, policy=EXTERNAL)
        passed = self.player.runs[0].policy_at(0)
        given = passed.values() if isinstance(passed, Mapping) else [passed]
        names = policy_names(sim.scenario.blueprint)
        named = [name for name in names if name not in ONLY_ON_REQUEST]  # a slip must cost nothing
        specs = [*filter(None, given), *named]
        return {Path(str(spec)).name: spec for spec in specs}

    def set_policy(self, policy: "PolicySpec", group: str | None = None) -> None:
        """For one group, or for all."""
        choice = policy if group is None else {group: policy}
        # A change for all needs no recorded policy, so it can branch where that is not at hand.
        self._edit(lambda sim: sim.set_policy(choice), policy if group is None else None)
        run = self.player.active
        assert run.recorder
        run.choices[run.last] = dict(run.recorder.sim.batch.policy_specs)

    def take_over(self) -> None:
        """Drive the selected agent from the keyboard, or hand it back to its policy."""
        player = self.player
        if not player.driving:
            if row_of(player.active.state(player.tick), player.selected) is None:
                raise TerrariumError("Click a living agent first.")
            if not player.active.is_head(player.tick):
                self.branch()
            player.active.extend()
        player.driving, player.playing, player.notice = not player.driving, False, None

    def actions(self) -> list[str]:
        """Those of the selected agent's group."""
        group = self.player.selected_group()
        return list(group["actions"]) if group else []

    def order(self, action: str) -> None:
        """Play one tick in which the agent that was taken over does this."""
        player, run = self.player, self.player.active
        if player.selected is None or action not in self.actions():
            raise TerrariumError(f"This agent cannot {action}.")
        run.edited()
        run.step({player.selected: action})
        player.step(1)

    def save(self, always: bool = True) -> list[Path]:
        """Write the runs with unsaved changes, and `always` the active or else newest live run."""
        player = self.player
        live = [run for run in dict.fromkeys([player.active, *player.runs[::-1]]) if run.recorder]
        runs = [run for run in live if run.unsaved or (always and run is live[0])]
        for run in runs:
            assert run.recorder
            if run.pending and not run.failure:  # an edit is recorded with the tick that follows it
                run.step()
            path = self.saved.get(run) or self._free_path(run)
            run.recorder.save(path, force=run in self.saved or (self.force and path == self.output))
            self.saved[run], run.unsaved = path, False
        return [self.saved[run] for run in runs]

    def _free_path(self, run: Run) -> Path:
        wanted = self.output or Path(f"{run.name}.replay")
        if self.force and self.output and self.output not in self.saved.values():
            return self.output
        numbered = (wanted.with_stem(f"{wanted.stem}-{count}") for count in itertools.count(2))
        return next(path for path in itertools.chain([wanted], numbered) if not path.exists())

    def _edit(
        self, change: Callable[["Simulation"], object], policy: "PolicyChoice" = None
    ) -> None:
        player, parent = self.player, self.player.active
        run = parent if parent.is_head(player.tick) else self.branch(policy)
        assert run.recorder
        try:
            change(run.recorder.sim)
        except TerrariumError:
            if run is not parent:  # a click that missed leaves no empty branch behind
                player.discard(run, parent)
            raise
        run.edited()
