"""Damages a replay at random and uses it. `python tests/replays/fuzz_replays.py SECONDS [SEED]`

The only outcomes allowed are a TerrariumError, or results that a viewer could trust.
"""

import copy
import itertools
import json
import logging
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgpack
import numpy as np
from replay_tools import Forgery, record_eventful

from terrarium import Replay, TerrariumError, fork, verify
from terrarium.replays.export import entity_rows, event_rows, write_table
from terrarium.replays.fork import last_tick, play_fork
from terrarium.replays.outcome import outcome_of

ODD_VALUES = (
    *(None, True, -1, 0, 1, 2, 3, 255, 2**31, 2**63 - 1, 2**64 - 1, 0.5, -1e300, float("nan")),
    *(
        "",
        "id",
        "world",
        "../x.py",
        "\x1b[2J",
        "=1",
        "llm",
        "trained",
        "signals",
        "<f2",
        "|u1",
        "|O",
    ),
    *(b"", b"\xff" * 28, [], [0], [2**20, 2**20], [[]], {}, {"a": {}}, {b"a": 1}, {"world": 1}),
)


def mutate_data(rng, root):
    """Replace, remove, rename or repeat something anywhere in nested plain data."""
    node = root
    while node:
        key = rng.choice(list(node)) if isinstance(node, dict) else rng.randrange(len(node))
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
            node = node[key]
            continue
        odd, how = copy.deepcopy(rng.choice(ODD_VALUES)), rng.random()
        if isinstance(node[key], bytes) and how < 0.8:
            node[key] = bytes(mutate_bytes(rng, bytearray(node[key])))
        elif how < 0.7:
            node[key] = odd
        elif how < 0.85:
            del node[key]
        elif isinstance(node, list):
            node.append(node[key])
        else:
            node[rng.choice(["id", "index", "world", "layer", "x.y", ""])] = node.pop(key)
        return


def mutate_bytes(rng, data):
    at, how = rng.randrange(len(data) + 1), rng.random()
    if how < 0.4 and data:
        data[at - 1] ^= 1 << rng.randrange(8)
    elif how < 0.75:
        run = bytes([rng.choice((0, 1, 127, 128, 255))]) * min(
            rng.choice((1, 4, 8)), len(data) - at
        )
        data[at : at + len(run)] = run
    elif how < 0.85:
        del data[at : at + rng.choice((1, 8, len(data)))]
    else:
        data[at:at] = rng.randbytes(rng.choice((1, 2, 8, 32)))
    return data


def damage(rng, original, path):
    """Most of the damage is done under the checksums, which are then put right."""
    forgery = Forgery(original)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        chunk, how = rng.randrange(len(forgery.chunks)), rng.random()
        sections = forgery.chunks[chunk]
        if how < 0.2:
            mutate_data(rng, forgery.header)
        elif how < 0.3 and isinstance(forgery.header.get("settings"), dict):
            mutate_data(rng, forgery.header["settings"])
        elif how < 0.42:
            commands = msgpack.unpackb(Forgery(original).chunks[chunk][0])
            mutate_data(rng, commands)
            sections[0] = bytearray(msgpack.packb(commands))
        elif how < 0.46:
            mutate_bytes(rng, forgery.summaries[chunk])
        elif how < 0.48:
            forgery.frames[chunk] = rng.choice((0, 1, 12, 14, 4096, 2**40))
        elif how < 0.52:
            sections[rng.randrange(len(sections))] = bytearray(rng.choice(sections))
        else:
            mutate_bytes(rng, rng.choices(sections, [min(len(s), 20) + 0.2 for s in sections])[0])
    forgery.write(path)
    if rng.random() < 0.1:
        path.write_bytes(mutate_bytes(rng, bytearray(path.read_bytes())))


def look_at(replay, rng):
    """As a viewer would, with no checks of its own."""
    schema = replay.schema
    json.dumps(replay.header["settings"], allow_nan=False)
    for tick in rng.choices(range(replay.first_tick, replay.ticks + 1), k=5):
        state = replay[tick]
        assert state.tick == tick
        for kind in ("agent", "food", "water"):
            here, ids = state.tables[kind]["Position"], state.tables[kind]["id"]
            assert (np.diff(ids, prepend=0) > 0).all() and (here["x"] >= 0).all()
            assert len(state.layers["terrain"][here["y"], here["x"]]) == len(ids)
        assert all(schema["groups"][group] for group in state.agents["Team"]["group"])
        assert replay.policies_at(tick).keys() == {group["name"] for group in schema["groups"]}
        for agent in state.agents["id"][:1]:
            life = replay.history(agent, tick, tick + 1)
            assert life["Needs"].tobytes() == state.agents["Needs"][:1].tobytes()
        if tick < replay.ticks:
            step = replay.step(tick)
            assert all(0 <= action < len(schema["actions"]) for action in step.actions)
            assert all(0 <= kind < len(schema["events"]) for kind in step.events["kind"])


def try_one(seed, original, folder):
    """What worked on one damaged copy. Anything but a TerrariumError escapes."""
    rng, path, worked = random.Random(seed), folder / "damaged.replay", []
    damage(rng, original, path)
    try:
        replay = Replay.open(path)
    except TerrariumError:
        return ["refused"]
    ticks = range(replay.first_tick, min(replay.ticks, replay.first_tick + 60) + 1)

    def branch():
        tick = rng.choice(ticks)
        with fork(replay, tick, folder / "fork.replay", force=True) as recorder:
            play_fork(recorder.sim, replay, min(last_tick(replay, tick), tick + 12))

    def export():
        write_table(entity_rows(replay, "agent", ticks[::9], float), folder / "a.csv")
        write_table(event_rows(replay, ticks, float), folder / "a.csv")

    uses = {
        "played": lambda: look_at(replay, rng),
        "summed up": lambda: json.dumps(outcome_of(replay), allow_nan=False),
        "verified": lambda: verify(replay),
        "forked": branch,
        "exported": export,
    }
    with replay:
        for name in ("played", *rng.sample(list(uses)[1:], 2)):
            try:
                uses[name]()
                worked.append(name)
            except TerrariumError:
                worked.append(f"not {name}")
    return worked


def main(seconds, first_seed=0):
    logging.disable()
    with tempfile.TemporaryDirectory() as name:
        folder, outcomes = Path(name), Counter()
        record_eventful(folder / "original.replay")
        for seed in itertools.count(first_seed):
            start = time.process_time()
            if start > seconds:
                break
            try:
                outcomes.update(["files", *try_one(seed, folder / "original.replay", folder)])
            except Exception:
                outcomes["FAULTS"] += 1
                print(f"Seed {seed}:", file=sys.stderr)
                sys.excepthook(*sys.exc_info())
            if seed > first_seed + 20 and (spent := time.process_time() - start) > 3:
                print(f"Seed {seed} took {spent:.0f} s.", file=sys.stderr)
    print(dict(outcomes))
    return outcomes["FAULTS"]


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
