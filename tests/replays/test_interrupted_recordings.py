import errno
import gc
import io
import subprocess
import sys

import pytest
from replay_tools import SMALL, assert_holds, plain, watch

from terrarium import Recorder, Replay, Simulation, TerrariumError, verify
from terrarium.replays import encoder, step_log, writer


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


def test_a_recorder_that_nobody_closes_keeps_its_ticks(tmp_path):
    Recorder(Simulation(SMALL), tmp_path / "a.replay").sim.run(3)
    gc.collect()
    replay = Replay.open(tmp_path / "a.replay")
    assert (replay.ticks, replay.complete) == (3, False)
