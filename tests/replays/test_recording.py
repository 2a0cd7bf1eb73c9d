import errno
import gc
import io
import random
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from replay_tools import SMALL, assert_holds, plain, watch

import terrarium
from helpers import drawn
from terrarium import Recorder, Replay, Simulation, TerrariumError, WorldRecorder, verify
from terrarium.replays import encoder, step_log, track, track_buffers, writer


def test_every_tick_reads_back_in_any_order(eventful):
    path, truth = eventful
    replay = Replay.open(path)
    assert (replay.first_tick, replay.ticks, len(replay), replay.complete) == (0, 40, 41, True)
    assert {"born", "died"} <= {replay.schema["events"][k] for k in replay.events()["kind"]}
    assert_holds(replay, truth)
    assert_holds(replay, truth, range(40, -1, -1))
    assert_holds(replay, truth, random.Random(0).choices(range(41), k=100))
    assert replay[-1] == truth.states[40]


def test_a_state_is_the_callers_to_change(eventful):
    path, truth = eventful
    replay = Replay.open(path)
    for tick in (0, 7):
        for _, array in replay[tick].arrays():
            array.view(np.uint8)[:] = 0
        assert replay[tick] == truth.states[tick]


def test_a_view_is_the_same_state_and_cannot_be_changed(eventful):
    path, truth = eventful
    replay = Replay.open(path)
    for tick in (*range(41), 7, -1):
        view = replay.view(tick)
        assert view == truth.states[tick % 41]
        assert not any(array.flags.writeable for _, array in view.arrays())


@pytest.mark.parametrize(
    "ticks", [range(41), range(2, 40, 3), range(5, 41, 30), range(13, 14, 10**25)]
)
@pytest.mark.parametrize("group", ["agent", "food", "water", "layer", "world"])
def test_rows_are_the_states_end_to_end(eventful, group, ticks):
    path, truth = eventful
    parts = list(Replay.open(path).rows(group, ticks))
    wanted = {name for name, _ in truth.states[0].arrays() if name.startswith(f"{group}.")}
    assert {f"{group}.{name}" for name in parts[0][1]} == wanted
    for name in parts[0][1]:
        arrays = [dict(truth.states[tick].arrays())[f"{group}.{name}"] for tick in ticks]
        assert b"".join(part[name].tobytes() for _, part in parts) == b"".join(map(bytes, arrays))
        when = np.repeat(ticks, [array.size for array in arrays])
        assert np.array_equal(np.concatenate([each for each, _ in parts]), when)


def test_a_tick_that_is_not_there_names_the_range(eventful):
    replay = Replay.open(eventful[0])
    with pytest.raises(IndexError, match=r"no tick 41: .* from tick 0 to 40"):
        replay[41]
    with pytest.raises(TerrariumError, match="no step from tick 40"):
        replay.step(40)
    with pytest.raises(TerrariumError, match="no tick 49"):
        next(replay.rows("agent", range(50)))
    with pytest.raises(TerrariumError, match="from 1, not 0"):
        replay.summary(0)


def test_queries_agree_with_the_run(eventful):
    path, truth = eventful
    replay = Replay.open(path)
    events = [(t, *e[1:]) for t, step in truth.steps.items() for e in step.events.tolist()]
    assert replay.events().tolist() == events
    assert replay.events(11, 27).tolist() == [e for e in events if 11 <= e[0] < 27]
    assert replay.events(kind="died").tolist() == [e for e in events if e[1] == 1]
    assert replay.events(entity=2).tolist() == [e for e in events if 2 in e[2:4]]
    assert [(c.tick, c.name) for c in replay.commands()] == [
        *((5, "add_agent"), (5, "remove"), (12, "policy"), (15, "patch"), (25, "change"))
    ]
    assert [replay.policies_at(tick)["a"]["name"] for tick in (11, 12)] == ["random", "greedy"]

    summary = replay.summary(stride=7)
    population = [len(state.agents["id"]) for state in truth.states.values()]
    assert summary.ticks.tolist() == [0, 7, 14, 21, 28, 35]
    assert summary.population.tolist() == population[::7]
    assert summary.agent_ticks.tolist() == [sum(population[t : t + 7]) for t in summary.ticks]
    assert summary.commands.tolist() == [2, 1, 1, 1, 0, 0]
    for (row, kind), count in np.ndenumerate(summary.events):
        assert count == sum(e[0] // 7 == row and e[1] == kind for e in events)


@pytest.mark.parametrize("kind", ["agent", "food"])
def test_a_history_has_a_row_for_each_tick_lived(eventful, kind):
    path, truth = eventful
    replay, tables = Replay.open(path), {t: s.tables[kind] for t, s in truth.states.items()}
    for entity in {int(each) for table in tables.values() for each in table["id"]} | {9999}:
        history = replay.history(entity, 3, 38, kind=kind)
        ticks = [tick for tick in range(3, 38) if entity in tables[tick]["id"]]
        assert history["tick"].tolist() == ticks
        for name in tables[0]:
            rows = (tables[tick][name][tables[tick]["id"] == entity] for tick in ticks)
            assert history[name].tobytes() == b"".join(row.tobytes() for row in rows)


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


def test_ctrl_c_in_the_middle_of_a_frame_leaves_the_ticks_before_it(
    tmp_path, monkeypatch, eventful
):
    add = step_log.StepLog.add
    for last in range(1, 25, 2):

        def interrupted(log, frame, step, last=last):
            add(log, frame, step)
            if frame > last:
                raise KeyboardInterrupt

        monkeypatch.setattr(step_log.StepLog, "add", interrupted)
        sim = Simulation(SMALL, seed=3)
        truth = watch(sim)
        with pytest.raises(KeyboardInterrupt), Recorder(sim, tmp_path / f"{last}.replay"):
            sim.run()
        replay = Replay.open(tmp_path / f"{last}.replay")
        assert (replay.ticks, replay.complete) == (last, False)
        assert_holds(replay, truth, [last - 1, last])


def test_a_killed_recorder_leaves_whole_chunks_and_the_earlier_file(tmp_path):
    (tmp_path / "a.replay").write_bytes(b"earlier")
    script = (
        "import terrarium; sim = terrarium.Simulation('survival');"
        "recorder = terrarium.Recorder(sim, 'a.replay', force=True);"
        "sim.run(2500); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        process.kill()
    assert (tmp_path / "a.replay").read_bytes() == b"earlier"
    replay, sim = Replay.open(tmp_path / "a.unfinished.replay"), Simulation("survival")
    sim.run(replay.ticks)
    assert not replay.complete and 0 < replay.ticks < 2500 and replay[-1] == sim.state()
    with pytest.raises(TerrariumError, match="incomplete"):
        verify(replay)


def test_a_full_disk_leaves_whole_chunks_and_the_earlier_file(tmp_path, monkeypatch):
    class SmallDisk(io.FileIO):
        def write(self, data):
            if self.tell() >= 8000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[: 8000 - self.tell()])

    def create(*arguments, real=writer._create):
        path, file = real(*arguments)
        file.close()
        return path, SmallDisk(path, "w")

    monkeypatch.setattr(writer, "_create", create)
    monkeypatch.setattr(encoder, "MAX_FRAMES", 5)
    (tmp_path / "a.replay").write_bytes(b"earlier")
    sim = Simulation(SMALL)
    truth = watch(sim)
    with (
        pytest.raises(TerrariumError, match="No space left"),
        Recorder(sim, tmp_path / "a.replay", force=True) as recorder,
    ):
        sim.run()
    assert (tmp_path / "a.replay").read_bytes() == b"earlier"
    replay = Replay.open(recorder.path)
    assert (replay.ticks, replay.complete) == (recorder.ticks_saved, False)
    assert_holds(replay, truth)


def test_a_slow_run_is_saved_as_it_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_SECONDS", -1)
    sim = Simulation(SMALL)
    with Recorder(sim, tmp_path / "a.replay"):
        sim.run(2)
        assert Replay.open(tmp_path / "a.replay")[2] == sim.state()


def test_only_force_replaces_a_file(tmp_path):
    (tmp_path / "a.replay").write_bytes(b"earlier")
    sim = Simulation(SMALL)
    with pytest.raises(TerrariumError, match="already exists"):
        Recorder(sim, tmp_path / "a.replay")
    with pytest.raises(TerrariumError, match="is not a file"):
        Recorder(sim, tmp_path, force=True)
    with Recorder(sim, tmp_path / "a.replay", force=True):
        sim.run(2)
    assert [path.name for path in tmp_path.iterdir()] == ["a.replay"]
    assert Replay.open(tmp_path / "a.replay").ticks == 2


def test_a_command_that_cannot_be_stored_is_an_error_and_not_a_broken_file(tmp_path):
    sim = Simulation(SMALL, mods=[lambda mod: mod.add_command("note", lambda *_, text: None)])
    truth = watch(sim)
    with pytest.raises(TerrariumError, match="cannot be recorded"), Recorder(sim, tmp_path / "a"):
        sim.run(3)
        sim.apply("note", text={1: 2})
        sim.step()
    replay = Replay.open(tmp_path / "a")
    assert replay.ticks == 3 and plain(replay.step(2)) == plain(truth.steps[2])


def test_playing_loads_no_simulation(eventful):
    script = (
        "import sys, terrarium; terrarium.Replay.open(sys.argv[1])[30];"
        "assert not {'numba', 'terrarium.systems', 'terrarium.scenarios'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, eventful[0]], check=True)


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


def test_a_recorder_that_nobody_closes_keeps_its_ticks(tmp_path):
    Recorder(Simulation(SMALL), tmp_path / "a.replay").sim.run(3)
    gc.collect()
    replay = Replay.open(tmp_path / "a.replay")
    assert (replay.ticks, replay.complete) == (3, False)
