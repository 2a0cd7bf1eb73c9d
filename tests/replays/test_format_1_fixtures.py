"""Files of format 1 must keep opening, and the rules must keep giving what they gave.

A failure here means that users' replays no longer open or verify. Do not make the files again to
pass it, unless the release says that the rules have changed.
"""

import json

from helpers import ROOT
from terrarium import Replay, Simulation, verify

FIXTURES = ROOT / "tests" / "fixtures"
PINNED = json.loads((FIXTURES / "format-1.json").read_text("utf-8"))


def test_the_replay_still_holds_the_same_run():
    replay = Replay.open(FIXTURES / "format-1.replay")
    assert {tick: replay[int(tick)].hash() for tick in PINNED["replay"]} == PINNED["replay"]
    counts = {name: len(replay.events(kind=name)) for name in replay.schema["events"]}
    assert counts == PINNED["events"]
    assert [command.name for command in replay.commands()] == PINNED["commands"]


def test_the_replay_still_verifies():
    assert verify(Replay.open(FIXTURES / "format-1.replay")).from_seed


def test_the_scenario_still_gives_the_same_states():
    sim = Simulation(FIXTURES / "format-1.toml", seed=PINNED["seed"])
    for tick, state_hash in PINNED["scenario"].items():
        sim.run(int(tick) - sim.tick)
        assert sim.state_hash() == state_hash, tick
