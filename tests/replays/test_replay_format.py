"""A reader written from docs/replay-format.md. It shares no code with Terrarium's."""

import itertools
import math
import struct
import zlib

import msgpack
import zstandard


def numbers(section):
    size, count = section[0], (len(section) - 1) // section[0]
    return [int.from_bytes(section[1 + i :: count][:size], "little") for i in range(count)]


def rising(section):
    return [total - 1 for total in itertools.accumulate(skip + 1 for skip in numbers(section))]


def records(section, width):
    return [section[at : at + width] for at in range(0, len(section), width)]


def width_of(fields):
    return sum(int(number[2:]) * math.prod(shape) for _, number, shape in fields)


def by_frame(counts, rows):
    rows = iter(rows)
    return [list(itertools.islice(rows, count)) for count in numbers(counts)]


def add(record, change):
    pieces = zip(records(record, 8), records(change, 8), strict=True)
    sums = ((int.from_bytes(a, "little") + int.from_bytes(b, "little"), len(a)) for a, b in pieces)
    return b"".join((total % 256**size).to_bytes(size, "little") for total, size in sums)


def read_track(take, width, frames, lives, cues=None):
    """Each frame's records, end to end."""
    mode, values = take()[0], records(take(), width)
    palette = [bytes(width), *records(take(), width)]
    places = [divmod(place, len(lives)) for place in rising(take())]
    stored_order = sorted(places, key=lambda place: place[::-1]) if mode & 8 else places
    codes, fresh = dict(zip(stored_order, numbers(take()), strict=True)), itertools.count(1)
    surprises = {place: codes[place] - 1 if codes[place] else next(fresh) for place in places}
    cues = [[cue // 16 for cue in row] for row in cues] if mode & 2 else cues
    usual, habits, result = {}, {}, []
    for frame, slot in places if mode & 1 else ():
        usual.setdefault(cues[frame][slot], surprises[frame, slot])
    for frame in range(frames):
        for slot, life in enumerate(lives):
            if frame in life[1:]:
                cue = cues[frame][slot] if mode & 1 else None
                entry = surprises.get((frame, slot), habits.get((slot, cue), usual.get(cue, 0)))
                if mode & 2 and (frame, slot) in surprises:
                    habits[slot, cue] = entry
                values[slot] = palette[entry] if mode & 4 else add(values[slot], palette[entry])
        result.append(b"".join(values[slot] for slot, life in enumerate(lives) if frame in life))
    return result


def read_chunk(content, schema, frames):
    """For each frame: its arrays, commands, events, choices by id, and the ids that left."""
    sections = msgpack.Unpacker()
    sections.feed(content)
    take = sections.unpack
    commands = msgpack.unpackb(take())
    events = by_frame(take(), zip(*(numbers(take()) for _ in range(6)), strict=True))
    odd = by_frame(take(), zip(numbers(take()), numbers(take()), strict=True))
    gone = by_frame(take(), records(take(), 4))
    for _ in schema["kinds"]["agent"]:
        take()
    arrays = {}
    for kind, components in schema["kinds"].items():
        ids, before, after = rising(take()), numbers(take()), numbers(take())
        lives = [range(first, frames - last) for first, last in zip(before, after, strict=True)]
        cues = records(take(), max(len(ids), 1)) if kind == "agent" else None
        arrays[f"{kind}.id"] = [
            b"".join(struct.pack("<i", i) for i, life in zip(ids, lives, strict=True) if f in life)
            for f in range(frames)
        ]
        for name, fields in components.items():
            arrays[f"{kind}.{name}"] = read_track(take, width_of(fields), frames, lives, cues)
    cells = [range(frames)] * (schema["width"] * schema["height"])
    for name, layer in schema["layers"].items():
        arrays[f"layer.{name}"] = read_track(take, int(layer["dtype"][2:]), frames, cells)
    for name, fields in schema["singletons"].items():
        arrays[f"world.{name}"] = read_track(take, width_of(fields), frames, cells[:1])
    for frame in range(frames):
        state = {name: each[frame] for name, each in arrays.items()}
        ids, actions = struct.iter_unpack("<i", state["agent.id"]), state["agent.Action"]
        chose = {
            i: code + 1
            for (i,), (code, _) in zip(ids, struct.iter_unpack("<h?", actions), strict=True)
        }
        choices = {i: action - 1 for i, action in (chose | dict(odd[frame])).items() if action}
        own = [(name, arguments) for at, name, arguments in commands if at == frame]
        yield state, own, events[frame], choices, b"".join(gone[frame])


def read_replay(path):
    with path.open("rb") as file:
        signature, version, *blocks = msgpack.Unpacker(file)
    assert (signature, version) == ("terrarium replay", 1)
    assert all(zlib.crc32(bytes([kind]) + payload) == check for kind, check, payload in blocks)
    assert [kind for kind, _, _ in blocks] == [1, *[2, 3] * (len(blocks) // 2 - 1), 4, 5]
    header, *pairs, _ = (zstandard.decompress(payload) for _, _, payload in blocks[:-1])
    schema = msgpack.unpackb(header)["schema"]
    for summary, chunk in zip(pairs[::2], pairs[1::2], strict=True):
        frames = len(summary) // (4 * (len(schema["groups"]) + len(schema["events"]) + 1))
        yield from read_chunk(chunk, schema, frames)


def test_a_reader_written_from_the_manual_gets_the_whole_run(eventful):
    path, truth = eventful
    frames = list(read_replay(path))
    assert len(frames) == 41
    for tick, (state, commands, events, choices, gone) in enumerate(frames):
        assert state == {name: array.tobytes() for name, array in truth.states[tick].arrays()}
        if step := truth.steps.get(tick - 1):
            assert commands == [(command.name, command.arguments) for command in step.commands]
            assert events == [row[1:] for row in struct.iter_unpack("<7I", step.events.tobytes())]
            assert choices == dict(zip(step.ids.tolist(), step.actions.tolist(), strict=True))
            assert gone == (step.gone["id"].tobytes() if step.gone else b"")
