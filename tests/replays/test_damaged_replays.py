import struct
import subprocess
import sys
from collections import Counter

import msgpack
import pytest
import zstandard
from fuzz_replays import try_one
from replay_tools import SMALL, Forgery

from terrarium import Recorder, Replay, ReplayError, Simulation, TerrariumError, verify
from terrarium.replays.container import PREAMBLE, Kind, block, compressed_block
from terrarium.replays.rebuild import MismatchError


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The bytes of a replay of two chunks, and its states."""
    path, sim = tmp_path_factory.mktemp("tiny") / "a.replay", Simulation(SMALL)
    with Recorder(sim, path) as recorder:
        sim.run(2)
        recorder.flush()
        sim.run(2)
    return path.read_bytes(), list(Replay.open(path))


def test_a_replay_cut_at_any_byte_plays_its_whole_chunks_or_says_why_not(tmp_path, tiny):
    (data, states), path, lengths = tiny, tmp_path / "cut.replay", []
    for size in range(len(data)):
        path.write_bytes(data[:size])
        try:
            replay = Replay.open(path)
        except ReplayError as error:
            assert "incomplete" in str(error)
            lengths.append(0)
            continue
        assert not replay.complete
        lengths.append(len(replay))
        if size % 10 == 0:
            assert replay[-1] == states[replay.ticks]
    assert lengths == sorted(lengths) and set(lengths) == {0, 3, 5}


def test_a_flipped_bit_in_any_byte_is_reported(tmp_path, tiny):
    (data, states), path = tiny, tmp_path / "flipped.replay"
    for at in range(len(data)):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        with pytest.raises(ReplayError, match=r"damaged|incomplete"):
            replay = Replay.open(path)
            if at % 10 == 0:
                assert all(replay[tick] == states[tick] for tick in (0, 4))
            verify(replay)


def test_zeros_after_a_power_cut_count_as_the_end(tmp_path, eventful):
    data = eventful[0].read_bytes()
    last_chunk = Replay.open(eventful[0])._written[-1].offset
    (tmp_path / "a.replay").write_bytes(data[:last_chunk] + bytes(500))
    replay = Replay.open(tmp_path / "a.replay")
    assert (replay.ticks, replay.complete) == (25, False)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"extends = 'survival'\nticks = 5\n", "not a Terrarium replay"),
        (PREAMBLE[:-1] + b"\x02", "format 2.*Upgrade"),
        (b"", "incomplete"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, data, message):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(ReplayError, match=message):
        Replay.open(tmp_path / "a")


@pytest.mark.parametrize(
    ("section", "at", "value", "message"),
    [
        ("agent.Position.first", 0, 9, "off the map"),
        ("food.Position.first", 7, 255, "off the map"),
        ("agent.Team.first", 4, 2, "in no group"),
        ("agent.Action.first", 0, 15, "action is unknown"),
        ("agent.Needs.first", 7, 127, "not a number"),
        ("agent.ids", 1, 0, "life is impossible"),
        ("agent.before", 1, 13, "lives are out of range"),
        ("event.kind", 1, 9, "no known kind"),
        ("Clock.first", 0, 1, "clock is wrong"),
    ],
)
def test_impossible_values_are_refused_though_the_checksums_are_right(
    tmp_path, eventful, section, at, value, message
):
    forgery = Forgery(eventful[0])
    forgery.section(0, section)[at] = value
    replay = Replay.open(forgery.write(tmp_path / "a.replay"))
    with pytest.raises(ReplayError, match=message):
        replay[0], replay.step(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 8193, "height": 1}, "schema.width"),
        ({"events": ["born", "died"]}, "core's events"),
    ],
)
def test_a_header_must_keep_what_readers_count_on(tmp_path, eventful, change, message):
    forgery = Forgery(eventful[0])
    forgery.header["schema"].update(change)
    with pytest.raises(ReplayError, match=message):
        Replay.open(forgery.write(tmp_path / "a.replay"))


@pytest.mark.parametrize(
    ("section", "tick", "column"),
    [("agent.Needs.first", 13, "agent.Needs.hunger"), ("terrain.first", 13, "layer.terrain")],
)
def test_verify_names_the_first_tick_and_column_of_a_forgery(
    tmp_path, eventful, section, tick, column
):
    forgery = Forgery(eventful[0])
    forgery.section(1, section)[0] ^= 1
    forged = Replay.open(forgery.write(tmp_path / "a.replay"))
    with pytest.raises(MismatchError) as caught:
        verify(forged)
    assert (caught.value.tick, caught.value.column) == (tick, column)
    assert forged.first_difference(Replay.open(eventful[0])) == tick


def test_verify_compares_the_events_and_the_summary(tmp_path, eventful):
    forgery = Forgery(eventful[0])
    forgery.section(0, "event.target")[1] ^= 1
    with pytest.raises(MismatchError, match="the events"):
        verify(Replay.open(forgery.write(tmp_path / "a.replay")))
    forgery = Forgery(eventful[0])
    forgery.summaries[0][8] += 1
    with pytest.raises(MismatchError, match="tick 2, first in the summary"):
        verify(Replay.open(forgery.write(tmp_path / "a.replay")))


def test_nothing_is_loaded_from_a_path_in_the_header(tmp_path, eventful):
    trap = tmp_path / "trap.py"
    trap.write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')\ndef setup(mod): pass\n")
    for origin in ("built-in", "installed", "file", "python"):
        forgery = Forgery(eventful[0])
        forgery.header["mods"] = [{"name": str(trap), "origin": origin, "hash": ""}]
        with pytest.raises(TerrariumError, match="is missing"):
            verify(Replay.open(forgery.write(tmp_path / "a.replay")))
    forgery = Forgery(eventful[0])
    forgery.header["settings"]["mods"] = [str(trap)]
    verify(Replay.open(forgery.write(tmp_path / "a.replay")))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a memory cap")
def test_huge_declared_sizes_are_refused_under_a_2_gb_cap(tmp_path, eventful):
    def forged(name, change):
        forgery = Forgery(eventful[0])
        change(forgery)
        forgery.write(tmp_path / name)

    def bomb(name, content):
        (tmp_path / name).write_bytes(PREAMBLE + compressed_block(Kind.HEADER, [content]))

    forged("map", lambda f: f.header["schema"].update(width=2**20, height=2**20))
    forged("layer", lambda f: f.header["schema"].update(width=4096, height=4096))
    forged("field", lambda f: f.header["schema"]["kinds"]["agent"]["Genome"][0][2].append(2**20))
    forged("frames", lambda f: f.frames.__setitem__(0, 2**40))
    forged("ids", lambda f: f.section(0, "agent.ids").extend(bytes(2**25)))
    forged("events", lambda f: f.section(0, "event.counts").__init__(b"\x03" + b"\xff" * 39))
    bomb("lists", msgpack.packb([[[]] * 2**17] * 400))
    bomb("list", b"\xdd\xff\xff\xff\xff")
    frame = zstandard.FRAME_HEADER + b"\xe0" + struct.pack("<Q", 2**40) + b"\x01\x00\x00"
    (tmp_path / "frame").write_bytes(PREAMBLE + block(Kind.HEADER, frame))
    script = """if True:
        import pathlib, resource, terrarium
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
        for path in pathlib.Path().iterdir():
            try:
                replay = terrarium.Replay.open(path)
                replay[0], replay.events()
            except terrarium.ReplayError as error:
                print(error)
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.count("is damaged") == 9, output


def test_fuzzed_replays_give_a_sound_result_or_a_clear_error(tmp_path, eventful):
    outcomes = Counter(each for seed in range(200) for each in try_one(seed, eventful[0], tmp_path))
    assert min(outcomes[each] for each in ("refused", "played", "not played", "forked")) > 10
