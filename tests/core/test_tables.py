import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import terrarium
from terrarium import Position, Space
from terrarium.systems.birth import spawn_agents

WORLDS = 5
SCENARIO = {
    "world": {"size": [20, 3], "lakes": {"count": 0}, "stack_agents": True},
    "food": {"count": 0},
    "agents": {"settlers": {"count": 2}},
}
some_worlds = st.lists(st.integers(0, WORLDS - 1), max_size=8)
changes = st.tuples(st.sampled_from(["spawn", "despawn", "reset"]), some_worlds, st.integers(0, 99))


def listed(agents):
    return list(
        zip(agents.world.tolist(), agents.ids.tolist(), agents.raw[Position].tolist(), strict=True)
    )


@given(st.lists(changes, max_size=12))
def test_rows_and_their_index_follow_any_spawns_despawns_and_resets(script):
    batch = terrarium.Batch(terrarium.Scenario.load(SCENARIO), range(WORLDS))
    world, agents = batch.world, batch.world.agents
    founders = expected = listed(agents)
    for change, worlds, seed in script:
        rng = np.random.default_rng(seed)
        if change == "spawn" and worlds:
            x, y = rng.integers(13, 19, len(worlds)), rng.integers(0, 3, len(worlds))
            ids = spawn_agents(world, np.array(worlds), x, y, 0)
            expected = expected + list(zip(worlds, ids, zip(x, y, strict=True), strict=True))
        elif change == "despawn":
            doomed = rng.random(len(agents)) < 0.3
            agents.despawn(doomed)
            expected = [each for each, gone in zip(expected, doomed, strict=True) if not gone]
        elif change == "reset":
            worlds = np.array(list(dict.fromkeys(worlds)), np.int64)
            batch.reset(worlds, worlds)
            expected = [each for each in expected if each[0] not in worlds]
            expected += [each for each in founders if each[0] in worlds]
        world.settle()
        expected = sorted(expected)
        assert listed(agents) == expected
        assert agents.counts().tolist() == np.bincount(agents.world, minlength=WORLDS).tolist()
        for row, other in enumerate(world.service(Space).nearest_adjacent()):
            home, _, (x, y) = expected[row]
            distances = {
                place: (there[0] - x) ** 2 + (there[1] - y) ** 2
                for place, (its_world, _, there) in enumerate(expected)
                if its_world == home and place != row
            }
            nearest = min(distances.values(), default=9)
            assert distances[other] == nearest if nearest <= 2 else other == -1
