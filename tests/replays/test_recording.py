import random
from dataclasses import dataclass

import numpy as np
import pytest
from replay_tools import SMALL, assert_holds, watch

import terrarium
from helpers import drawn
from terrarium import Recorder, Replay, Simulation, TerrariumError, WorldRecorder, verify
from terrarium.replays import encoder, track, track_buffers


@pytest.mark.parametrize("policy", ["forager", "greedy", "random"])
def test_survival_takes_at_most_2_6_bytes_an_agent_tick(tmp_path, policy):
    sim = Simulation("survival", seed=4, policy=policy)
    hashes = {}
    with Recorder(sim, tmp_path / "a.replay"):
        while not sim.done:
            sim.run(97 if sim.tick < 2900 else 1)
            hashes[sim.tick] = sim.state_hash()
    replay = Replay.open(tmp_path / "a.replay")
    assert replay.path.stat().st_size <= 2.6 * replay.summary().population[:-1].sum()
    assert {tick: replay[tick].hash() for tick in hashes} == hashes


@dataclass
class Odd:
    flag: bool = False
    wide: tuple[terrarium.Int16, ...] = (0,) * 5
    level: float = 0.0


@dataclass
class Nothing:
    values: tuple[float, ...] = ()


def scribbler(mod):
    """Writes random bytes over columns of awkward widths, and makes and removes entities."""
    mod.add_component(Odd)
    mod.add_kind("mote", Odd)
    mod.add_layer("dust", "int16")
    mod.add_singleton(Odd)
    mod.add_component(Nothing)

    def scribble(world):
        rng, motes = np.random.default_rng([world.seed[0], world.tick[0]]), world.table("mote")
        for array in (world.agents[Odd], motes[Odd], world.layer("dust"), world.singleton(Odd)):
            data = array.reshape(-1).view(np.uint8)
            chosen = rng.random(len(data)) < rng.choice([0, 0.02, 1])
            data[chosen] = rng.integers(0, rng.choice([2, 256]), chosen.sum())
        motes.despawn(rng.random(len(motes)) < rng.choice([0, 0.3]))
        motes.spawn(np.zeros(rng.choice([0, 0, 2, 200]), int))

    mod.add_system(scribble)


@pytest.mark.parametrize("seed", range(4))
def test_any_bytes_that_a_mod_writes_read_back(tmp_path, monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(track_buffers, "MAX_SURPRISE_BYTES", 2000)
        monkeypatch.setattr(encoder, "MAX_FRAMES", 9)
    sim = Simulation(SMALL, seed=seed, mods=[scribbler])
    truth = watch(sim)
    with Recorder(sim, tmp_path / "a.replay"):
        sim.run()
    monkeypatch.setattr(track, "_LONG_ROW", 512 * (seed // 2))
    monkeypatch.setattr(track, "_GATHER_WORDS", 50)
    shuffled = random.Random(seed).sample(range(41), 41)
    for order in (shuffled, range(41), range(40, -1, -1), range(0, 41, 3)):
        assert_holds(Replay.open(tmp_path / "a.replay"), truth, order)


def test_terrain_that_a_mod_changes_without_the_checks_is_recorded(tmp_path):
    def setup(mod):
        def landslide(world):
            world.raw_layers["terrain"][0, 0, world.tick[0]] = terrarium.Terrain.ROUGH

        mod.add_system(landslide)

    sim = drawn("...A", mods=[setup])
    with Recorder(sim, tmp_path / "a.replay") as recorder:
        sim.run(3)
    assert recorder.replay[3].layers["terrain"].tolist() == [[1, 1, 1, 0]]


def test_an_unrecorded_write_shows_in_the_replay_and_fails_verification(tmp_path):
    sim = drawn("A.~")
    with Recorder(sim, tmp_path / "a.replay") as recorder:
        sim.run(3)
        sim.world.agents[terrarium.Sight]["radius"] = 2
        sim.run(3)
    assert recorder.replay[4].agents["Sight"]["radius"] == [2]
    with pytest.raises(TerrariumError, match=r"tick 4, first in agent\.Sight\.radius.*sim\.edit"):
        verify(Replay.open(tmp_path / "a.replay"))


@pytest.mark.parametrize("ticks_after", [0, 2, 9])
@pytest.mark.parametrize("name", ["layer.terrain", "agent.Genome", "water.Position"])
def test_a_write_behind_the_engines_back_never_gives_a_wrong_replay(
    tmp_path, monkeypatch, name, ticks_after
):
    monkeypatch.setattr(encoder, "MAX_FRAMES", 5)
    sim = drawn("A..~")
    truth = watch(sim)
    with (
        pytest.raises(TerrariumError, match=rf"from 5 on: during them {name} was .*sim\.edit"),
        Recorder(sim, tmp_path / "a.replay"),
    ):
        sim.run(6)
        dict(sim.world.view().arrays())[name].reshape(-1).view(np.uint8)[0] ^= 1
        sim.run(ticks_after)
    replay = Replay.open(tmp_path / "a.replay")
    assert (replay.ticks, replay.complete) == (4, False)
    assert_holds(replay, truth)


def test_such_a_write_is_not_saved_in_a_copy_either(tmp_path):
    sim = drawn("A..~")
    with Recorder(sim, tmp_path / "a.replay") as recorder:
        sim.world.raw_layers["terrain"][0, 0, 1] = terrarium.Terrain.ROUGH
        sim.run(2)
        with pytest.raises(TerrariumError, match=r"layer\.terrain was written to"):
            recorder.save(tmp_path / "b.replay")
        with pytest.raises(TerrariumError, match="has been closed"):
            sim.step()
    assert list(tmp_path.iterdir()) == []


def test_changes_after_the_last_tick_are_left_out(tmp_path):
    sim = drawn("A..~")
    with Recorder(sim, tmp_path / "a.replay"):
        sim.run(2)
        with sim.edit() as world:
            world.raw_layers["terrain"][0, 0, 1] = terrarium.Terrain.ROUGH
    assert verify(Replay.open(tmp_path / "a.replay")).ticks == 2


@pytest.mark.parametrize("seed", range(3))
def test_a_crowd_with_no_mods_reads_back_through_births_and_deaths(tmp_path, monkeypatch, seed):
    """With no mod and no edit, the recorder does not look at what the core never writes."""
    monkeypatch.setattr(encoder, "MAX_FRAMES", 25)
    overrides = {"agents.a.count": 300, "births.max_population": 400, "world.size": [20, 20]}
    sim = Simulation(SMALL, seed=seed, overrides=overrides | {"food.count": 200})
    truth = watch(sim)
    with Recorder(sim, tmp_path / "a.replay") as recorder:
        sim.run()
    assert min(len(recorder.replay.events(kind=kind)) for kind in ("born", "died")) > 0
    assert not sim.world.is_lent()
    assert_holds(recorder.replay, truth)


def test_a_recording_can_start_late_and_after_commands(tmp_path):
    sim = Simulation(SMALL)
    sim.run(6)
    sim.apply("remove", entity=sim.apply("add_agent"))
    with Recorder(sim, tmp_path / "a.replay"):
        sim.apply("add_agent")
        sim.run(5)
    replay = Replay.open(tmp_path / "a.replay")
    assert [command.name for command in replay.commands()] == ["add_agent"]
    assert (replay.first_tick, verify(replay).ticks, verify(replay).from_seed) == (6, 11, False)
    assert sim.listeners == []


def test_every_tick_can_be_read_and_saved_while_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "MAX_FRAMES", 8)
    sim = Simulation(SMALL, seed=3)
    truth = watch(sim)
    with Recorder(sim, tmp_path / "a.replay") as recorder:
        live = recorder.replay
        for tick in range(1, 21):
            sim.step()
            assert live.events(tick - 1)["kind"].tolist() == sim.events["kind"].tolist()
            assert (live.ticks, live.summary().population[-1]) == (tick, sim.alive)
            assert_holds(live, truth, [tick, tick - 1, 0])
        recorder.save(tmp_path / "copy.replay")
        assert not live.complete
        sim.run(3)
    assert (live.ticks, live.complete) == (23, True)
    assert verify(Replay.open(tmp_path / "copy.replay")).state_hash == truth.states[20].hash()


def test_one_world_of_a_batch_is_recorded_as_if_alone(tmp_path):
    sim = Simulation(SMALL, seed=3)
    truth = watch(sim)
    sim.run()
    batch = terrarium.Batch(sim.scenario, [1, 3, 2])
    with WorldRecorder(batch, 1, tmp_path / "a.replay") as recorder:
        for tick in range(40):
            if tick == 20:
                batch.reset(np.array([0]), [7])
            recorder.before_step()
            batch.step()
            recorder.after_step()
        batch.reset(np.array([1]), [7])
        recorder.before_step()
        batch.step()
        with pytest.raises(TerrariumError, match="has been reset"):
            recorder.after_step()
    assert_holds(Replay.open(tmp_path / "a.replay"), truth, range(41))


def test_large_ticks_and_ids_survive(tmp_path):
    sim = Simulation(SMALL, seed=3)
    late = sim.snapshot()
    late.singletons["Clock"]["tick"] = late.singletons["Clock"]["next_id"] = first = 900_000_000
    sim.restore(late)
    truth = watch(sim)
    with Recorder(sim, tmp_path / "a.replay") as recorder:
        newcomer = sim.apply("add_agent")
        sim.run(20)
    replay = recorder.replay
    assert_holds(replay, truth)
    assert replay.events(entity=newcomer)["tick"][0] == replay.commands()[0].tick == first
    assert (newcomer, replay.history(newcomer)["tick"][0]) == (first, first + 1)
