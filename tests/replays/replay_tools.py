"""Shared by the replay tests: a run that uses all of the format, and a way to forge files."""

import copy
import struct
from dataclasses import dataclass

import msgpack
import numpy as np

import terrarium
from terrarium.replays.container import PREAMBLE, Blocks, Kind, compressed_block, end_block

SMALL = {
    "ticks": 40,
    "world": {"size": [9, 7], "lakes": {"count": 1, "radius": [1, 1]}, "rough": {"count": 1}},
    "food": {"count": 12, "return_ticks": 5},
    "needs": {"thirst_rate": 0.08, "thirst_damage": 0.2},
    "births": {"enabled": True, "max_population": 12},
    "agents": {"a": {"count": 4, "policy": "random"}, "b": {"count": 3, "team": 1}},
    "changes": [{"at": 20, "set": {"food.return_ticks": 2}}],
}


@dataclass
class Truth:
    """What the simulation itself said, by tick."""

    states: dict
    steps: dict


def watch(sim):
    truth = Truth({sim.tick: sim.state()}, {})

    def note(step):
        truth.steps[step.tick] = copy.deepcopy(step)
        truth.states[sim.tick] = sim.state()

    sim.listeners.append(note)
    return truth


def record_eventful(path, seed=3):
    """Births, deaths, commands, an edit and a change of policy, over three chunks."""
    sim = terrarium.Simulation(SMALL, seed=seed)
    truth = watch(sim)
    with terrarium.Recorder(sim, path) as recorder:
        sim.run(5)
        sim.apply("add_agent", group="b")
        sim.apply("remove", entity=int(sim.agent_ids[0]))
        sim.run(7)
        recorder.flush()
        sim.set_policy({"a": "greedy"})
        sim.run(3)
        with sim.edit() as world:
            world.agents[terrarium.Genome]["genes"][0] = 0.25
            world.layer("terrain")[0, 0] = terrarium.Terrain.ROUGH
        sim.run(10)
        recorder.flush()
        sim.apply("change", key="needs.thirst_rate", value=0.01)
        sim.run()
    return truth


def plain(step):
    gone = {name: column.tobytes() for name, column in step.gone.items()}
    return (
        step.tick,
        step.commands,
        step.ids.tolist(),
        step.actions.tolist(),
        step.events.tolist(),
        gone,
    )


def assert_holds(replay, truth, order=None):
    for tick in range(replay.first_tick, replay.ticks + 1) if order is None else order:
        assert replay[tick].difference(truth.states[tick]) is None, tick
        if tick < replay.ticks:
            assert plain(replay.step(tick)) == plain(truth.steps[tick])


class Forgery:
    """A complete replay taken apart. `write` puts it together again with the right checksums."""

    def __init__(self, path):
        with path.open("rb") as file:
            blocks = Blocks(file)
            header, offset = blocks.content(len(PREAMBLE), Kind.HEADER)
            self.header, self.summaries, self.chunks = msgpack.unpackb(header), [], []
            while blocks.head(offset)[0] != Kind.INDEX:
                summary, offset = blocks.content(offset, Kind.SUMMARY)
                content, offset = blocks.content(offset, Kind.CHUNK)
                sections = msgpack.Unpacker()
                sections.feed(content)
                self.summaries.append(bytearray(summary))
                self.chunks.append(list(map(bytearray, sections)))
            index = blocks.content(offset, Kind.INDEX)[0]
            self.frames = np.frombuffer(index, "<u8")[::2].tolist()

    def write(self, path):
        data, index = PREAMBLE + compressed_block(Kind.HEADER, [msgpack.packb(self.header)]), []
        for frames, summary, chunk in zip(self.frames, self.summaries, self.chunks, strict=True):
            index += [frames, len(data)]
            content = b"".join(struct.pack(">BI", 0xC6, len(each)) + each for each in chunk)
            data += compressed_block(Kind.SUMMARY, [bytes(summary)])
            data += compressed_block(Kind.CHUNK, [content])
        index = compressed_block(Kind.INDEX, [np.array(index, "<u8").tobytes()])
        path.write_bytes(data + index + end_block(len(data)))
        return path

    def section(self, chunk, name):
        """Such as "agent.Position.first", "agent.ids" or "event.kind"."""
        schema, track = self.header["schema"], ("mode", "first", "palette", "places", "entries")
        names = [
            "commands",
            *(f"event.{n}" for n in ["counts", "kind", "subject", "target", "x", "y", "value"]),
        ]
        names += ["choices"] * 3 + ["gone"] * (2 + len(schema["kinds"]["agent"]))
        for kind, columns in schema["kinds"].items():
            names += [
                f"{kind}.{n}" for n in ("ids", "before", "after", *["cues"] * (kind == "agent"))
            ]
            names += [f"{kind}.{column}.{part}" for column in columns for part in track]
        names += [
            f"{n}.{part}" for n in (*schema["layers"], *schema["singletons"]) for part in track
        ]
        return self.chunks[chunk][names.index(name)]
