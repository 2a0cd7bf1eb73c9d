import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import observation

import terrarium
from helpers import drawn
from terrarium import Needs, Parents, Position, Sight

EMPTY = [0, 0, 0, 0]


def test_an_observation_matches_one_worked_out_by_hand():
    sim = drawn(
        """
        ...B.*
        .#....
        ^.A~..
        ..*...
        """,
        "AB",
    )
    seen = sim.observations[0]
    assert seen.shape == (161,) and seen.dtype == np.float32
    assert seen[:6].tolist() == [1, 1, 1, 1, 0, 1]
    assert seen[6:22] * 8 == pytest.approx([0, -1, 1, 8, 3, 2, 13**0.5, 8, *EMPTY * 2])
    assert seen[22:38].tolist() == [1 / 8, 0, 1 / 8, 1, *EMPTY * 3]
    assert seen[38:54] == pytest.approx([1 / 8, 2 / 8, 5**0.5 / 8, 1, *EMPTY * 3])
    assert np.flatnonzero(seen[54:79]).tolist() == [0, 1, 2, 3, 4, 13, 16]  # edge, water, wall
    assert np.flatnonzero(seen[79:104]).tolist() == [10]
    assert not seen[104:125].any()  # calm, and the other agent is of another team
    assert seen[125:138].tolist() == [1, 1, 0, 1, 1, 1, 1, 0, 0, 1, 0, 0, 0]
    assert np.flatnonzero(seen[138:153]).tolist() == [11]
    assert (seen[153:] == sim.state().agents["Genome"]["genes"][0]).all()
    assert np.flatnonzero(~sim.action_masks[0]).tolist() == [8, 12, 14]  # EAT, GIVE, MATE


def test_sight_reaches_exactly_eight_cells():
    seen = drawn("A.......**\n........*.").observations[0]
    assert seen[6:22].tolist() == [1, 0, 1, 1, *EMPTY * 3]


def test_ties_are_ordered_by_dy_then_dx():
    seen = drawn(".*.\n*A*\n.*.").observations[0]
    assert (seen[6:22].reshape(4, 4)[:, :2] * 8).tolist() == [[0, -1], [-1, 0], [1, 0], [0, 1]]


def test_time_of_day_turns_once_a_day():
    sim = drawn("A", world__day=8)
    sim.run(2)
    assert sim.observations[0, 4:6] == pytest.approx([1, 0], abs=1e-6)


def test_time_of_day_is_right_late_in_a_long_day():
    sim = drawn("A", world__day=1_200_000)
    with sim.edit() as world:
        world.tick[0] = 1_300_000
    assert sim.observations[0, 4:6] == pytest.approx([0.5, 0.75**0.5])


def assert_matches_reference(sim, **shape):
    state, seen = sim.state(), sim.observations
    for row in np.random.default_rng(0).permutation(sim.alive)[:25]:
        np.testing.assert_allclose(seen[row], observation(state, row, **shape), atol=1e-6)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    size=st.tuples(st.integers(12, 150), st.integers(12, 150)),
    agents=st.sampled_from([1, 5, 40, 130, 600, 2500]),
    food=st.sampled_from([0, 3, 60]),
)
def test_observations_equal_brute_force_at_any_density(seed, size, agents, food):
    overrides = {
        "world": {"size": size, "stack_agents": True, "lakes": {"count": 2, "radius": [1, 3]}},
        "agents.settlers.count": agents,
        "agents.others": {"count": 3, "team": 1, "sight": 3.5},
        "food": {"count": food, "return_ticks": 2},
        "needs.start": {"energy": 0.03, "hunger": 0.2},
    }
    sim = terrarium.Simulation(seed=seed, policy="random", overrides=overrides)
    with sim.edit() as world:
        for name in ("first", "second"):
            world.agents[Parents][name] = np.random.default_rng(seed).integers(0, 30, sim.alive)
    sim.run(12)
    assert_matches_reference(sim)


@pytest.mark.parametrize(("radius", "nearest", "patch"), [(11.5, 6, 3), (32, 16, 1), (1.5, 1, 2)])
def test_observations_equal_brute_force_with_other_sizes(radius, nearest, patch):
    perception = {"radius": radius, "nearest": nearest, "patch_radius": patch, "genes": 20}
    overrides = {"perception": perception, "world.size": [90, 70], "agents.settlers.count": 150}
    sim = terrarium.Simulation(seed=3, policy="random", overrides=overrides)
    sim.run(20)
    assert_matches_reference(sim, radius=radius, nearest=nearest, patch=patch)


def test_a_heap_of_agents_on_one_cell_is_seen_in_id_order():
    sim = terrarium.Simulation(overrides={"agents.settlers.count": 300, "world.lakes.count": 0})
    with sim.edit() as world:
        world.agents[Position][:290] = (20, 20)
        world.agents[Position][290:] = (24, 20)
        world.agents[terrarium.Team]["id"][::3] = 5
    assert_matches_reference(sim)


def test_short_sight_hides_things_but_not_what_can_be_done():
    sim = drawn("A~\nB*", "AB")
    with sim.edit() as world:
        world.agents[Sight]["radius"][0] = 0
        world.agents[Needs]["hunger"][0] = 0.5
    assert not sim.observations[0, 6:54].any()
    assert sim.observations[0, 133:138].tolist() == [0, 1, 1, 1, 0]


def test_a_scenario_chooses_its_blocks_and_a_group_its_share():
    sim = drawn(
        "A*B",
        "AB",
        policy="random",
        observations=["food", "needs"],
        agents__B__observations=["needs"],
    )
    assert sim.observations.tolist() == [
        [1 / 8, 0, 1 / 8, 1, *EMPTY * 3, 1, 1, 1, 1],
        [*EMPTY * 4, 1, 1, 1, 1],
    ]
