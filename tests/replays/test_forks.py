import numpy as np
import pytest
from replay_tools import SMALL, Forgery, assert_holds

import terrarium
from terrarium import Recorder, Replay, Simulation, TerrariumError, fork, simulation_at, verify
from terrarium.replays.fork import last_tick, play_fork


def branch(replay, tick, path, **changes):
    with fork(replay, tick, path, force=True, **changes) as recorder:
        play_fork(recorder.sim, replay, last_tick(replay, tick))
    return Replay.open(path)


@pytest.mark.parametrize("tick", [0, 5, 6, 12, 13, 15, 19, 20, 25, 39])
def test_an_unchanged_fork_is_the_original(tmp_path, eventful, tick):
    """It has commands at 5, 12, 15 and 25, a timed change at 20, and chunks from 13 and 26."""
    path, truth = eventful
    copy = branch(Replay.open(path), tick, tmp_path / "b.replay")
    assert (copy.ticks, copy.header["forks"]) == (40, [tick])
    assert_holds(copy, truth)


def test_a_changed_fork_shares_the_past_and_verifies(tmp_path, eventful):
    original = Replay.open(eventful[0])
    changed = branch(original, 8, tmp_path / "b.replay", overrides={"needs.hunger_rate": 0.25})
    assert changed.first_difference(original) == 9
    assert changed[9].singletons["settings.needs"]["hunger_rate"] == [0.25]
    assert [(c.tick, c.name) for c in changed.commands(6)] == [(8, "change")]
    assert verify(changed).from_seed

    again = branch(changed, 10, tmp_path / "c.replay", overrides={"agents.b.policy": "random"})
    assert again.header["forks"] == [8, 10] and again.policies_at(10)["b"]["name"] == "random"
    assert again.first_difference(changed) == 11 and verify(again).ticks == 40


def test_a_refused_fork_leaves_no_file(tmp_path, eventful):
    for key, message in (("food.count", "fixed once a run"), ("needs.healin", "needs.healing")):
        with pytest.raises(TerrariumError, match=message):
            fork(Replay.open(eventful[0]), 8, tmp_path / "b.replay", overrides={key: 1})
    assert list(tmp_path.iterdir()) == []


def test_a_live_replay_can_be_forked(tmp_path):
    sim = Simulation(SMALL)
    with Recorder(sim, tmp_path / "a.replay") as recorder:
        sim.run(9)
        with fork(recorder.replay, 4, tmp_path / "b.replay") as what_if:
            what_if.sim.apply("add_agent")
            what_if.sim.run(5)
    assert verify(what_if.replay).ticks == 9
    assert what_if.replay.first_difference(recorder.replay) == 5


class Spiral(terrarium.Policy):
    """Turns by how many ticks it has been in charge of an agent, which no observation shows."""

    name = "spiral"
    memory_size = 1

    def act(self, percepts):
        percepts.memory += 1
        return (percepts.memory[:, 0] // 3 % 8).astype(int)


def spiral(mod):
    mod.add_policy("spiral", Spiral)


@pytest.mark.parametrize("tick", [4, 7, 8, 11, 14, 16])
def test_a_policy_gets_its_memory_back(tmp_path, tick):
    overrides = {"needs.thirst_rate": 0}
    sim = Simulation(SMALL, mods=[spiral], policy={"a": "spiral"}, overrides=overrides)
    with Recorder(sim, tmp_path / "a.replay"):
        sim.run(7)
        sim.set_policy({"b": "spiral"})
        sim.run(2)
        sim.apply("add_agent", group="a")
        sim.run(5)
        sim.set_policy({"a": "spiral"})  # which clears its memory
        sim.run(10)
    original = Replay.open(tmp_path / "a.replay")
    copy = branch(original, tick, tmp_path / "b.replay", mods=[spiral])
    assert (copy.ticks, copy.first_difference(original)) == (24, None)
    assert copy.commands() == original.commands()


def test_a_policy_object_must_be_passed_again(tmp_path):
    sim = Simulation(SMALL, policy=Spiral(), overrides={"needs.thirst_rate": 0})
    with Recorder(sim, tmp_path / "a.replay") as recorder:
        sim.run(8)
    with pytest.raises(TerrariumError, match=r"'spiral'.*--policy"):
        simulation_at(recorder.replay, 8)
    assert simulation_at(recorder.replay, 8, policy=Spiral()).snapshot() == sim.snapshot()


@pytest.mark.parametrize("name", ["llm", "policy.safetensors", ".", "untrained"])
def test_a_header_cannot_choose_a_server_a_file_or_other_weights(tmp_path, eventful, name):
    forgery = Forgery(eventful[0])
    forgery.header["policies"]["a"] = {"name": name, "hash": "123" * (name == "untrained")}
    with pytest.raises(TerrariumError, match="not loaded on a replay's word"):
        simulation_at(Replay.open(forgery.write(tmp_path / "a.replay")), 3)


def test_a_new_mod_may_offer_a_policy_but_not_change_the_rules(tmp_path, eventful):
    original = Replay.open(eventful[0])
    assert verify(branch(original, 3, tmp_path / "b.replay", mods=[spiral], policy="spiral"))

    def meddler(mod):
        mod.add_system(lambda world: None, name="meddle")

    with pytest.raises(TerrariumError, match="recorded without the mod meddler"):
        simulation_at(original, 3, mods=[meddler])


def test_a_fork_of_a_run_that_ended_early_may_go_further(tmp_path):
    overrides = {"end.fewer_than": 5, "births.enabled": False}
    sim = Simulation(SMALL, policy="random", overrides=overrides)
    with Recorder(sim, tmp_path / "a.replay") as recorder:
        sim.run()
    assert branch(recorder.replay, 1, tmp_path / "b.replay").ticks == sim.tick < 40
    saved = branch(recorder.replay, 1, tmp_path / "b.replay", overrides={"needs.thirst_rate": 0})
    assert saved.ticks == 40 and np.all(saved.summary().population == 7)
