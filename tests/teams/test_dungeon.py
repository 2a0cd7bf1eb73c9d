import numpy as np
import pytest

import terrarium
from helpers import events_of
from terrarium import Batch, Position, Reward, Scenario, Simulation, TerrariumError


def corridor(agents, dragon, door, seed=0):
    """Everything on the bottom row, at these x."""
    sim = Simulation("dungeon-escape", seed=seed)
    with sim.edit() as world:
        for kind, x in (("agent", agents), ("dragon", dragon), ("key", dragon), ("door", door)):
            world.table(kind)[Position]["x"], world.table(kind)[Position]["y"] = x, 0
    return sim


def step(sim, *actions):
    sim.step(dict(zip(sim.agent_ids.tolist(), actions, strict=True)))
    return [event[:2] for event in events_of(sim)]


def test_one_dies_to_the_dragon_and_a_survivor_carries_the_key_to_the_door():
    sim = corridor([1, 0, 5], dragon=2, door=4)
    assert step(sim, "E", "E", "W") == [
        ("slew_dragon", 1),
        ("died", 1),
    ]  # 3 has no key for the door
    assert sim.world.agents.removed[0][Reward].tolist() == [(0, 0)]
    assert sim.observations[0, :11].tolist() == [0, 0, 0, 1 / 8, 0, 1, 3 / 8, 0, 1, 0, 0]
    assert step(sim, "E", "NOOP") == [("took_key", 2)]
    assert sim.observations[:, 9:11].tolist() == [[1, 0], [0, 1]]
    assert step(sim, "E", "NOOP") == []
    assert not sim.done
    assert step(sim, "E", "NOOP") == [("escaped", 2)]
    assert sim.world.agents.raw[Reward].tolist() == [(0, 1), (0, 1)]
    assert sim.done


def test_of_two_who_reach_the_dragon_together_either_may_be_the_one_to_die():
    sim, fallen = corridor([1, 3, 7], dragon=2, door=5), set()
    start = sim.snapshot()
    for seed in range(12):
        start.singletons["Clock"]["seed"] = seed
        sim.restore(start)
        (_, slayer), (_, bearer), _ = step(sim, "E", "W", "NOOP")
        assert {slayer, bearer} == {1, 2}
        fallen.add(slayer)
    assert fallen == {1, 2}


def test_the_dragon_the_door_and_the_agents_start_on_cells_of_their_own():
    scenario = Scenario.load("dungeon-escape", overrides={"world.size": [5, 1]})
    world = Batch(scenario, range(50)).world
    x = [
        world.table(kind).raw[Position]["x"].reshape(50, -1) for kind in ("agent", "dragon", "door")
    ]
    assert (np.sort(np.hstack(x)) == range(5)).all()
    with pytest.raises(TerrariumError, match="larger map"):
        Simulation("dungeon-escape", overrides={"world.size": [4, 1]})


def test_the_world_plays_on_without_a_fixture_that_was_removed():
    sim = Simulation("dungeon-escape")
    sim.apply("remove", entity=sim.world.table("key").ids[0])
    sim.run()
    assert (sim.tick, sim.alive) == (40, 2)


def test_the_script_escapes_and_random_does_not():
    result = terrarium.evaluate(
        "dungeon-escape", ["raider", "random"], seeds=range(100), controls=False
    )
    assert result["policies"]["raider"]["event_escaped"]["mean"] == 1
    assert result["policies"]["random"]["event_escaped"]["mean"] < 0.05
