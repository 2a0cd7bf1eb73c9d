import numpy as np
import pytest

import terrarium
from helpers import drawn
from terrarium import TerrariumError

NOOP = 11
CROWDED = {
    "world.size": [10, 10],
    "world.lakes.count": 0,
    "agents.settlers.count": 12,
    "births": {"enabled": True, "max_population": 20},
    "effects.attack_damage": 0.5,
    "ticks": 60,
}


def test_each_slot_follows_its_agent_through_births_deaths_and_resets():
    env = terrarium.vector_env("survival", worlds=3, seed=5, overrides=CROWDED)
    sims = [terrarium.Simulation(env.scenario, seed=5 + world) for world in range(3)]
    observations, info = env.reset()
    assert observations.shape == (3, 20, 161)
    rng, deaths, resets = np.random.default_rng(0), 0, 0
    for _ in range(150):
        actions, before = rng.integers(0, 15, (3, 20)), info
        for world, sim in enumerate(sims):
            slots = np.flatnonzero(info["alive"][world])
            slots = slots[info["agent_id"][world, slots].argsort()]
            assert np.array_equal(observations[world, slots], sim.observations)
            assert np.array_equal(info["action_mask"][world, slots], sim.action_masks)
            assert not observations[world, ~info["alive"][world]].any()
            sim.step(actions[world, slots])
        observations, reward, terminated, truncated, info = env.step(actions)
        for world, sim in enumerate(sims):
            ids = before["agent_id"][world]
            died = sim.world.events.named("died")["subject"]
            assert sorted(ids[terminated[world]]) == sorted(died)
            assert (reward[world, terminated[world]] < -8).all()
            living = dict(zip(sim.agent_ids, sim.state().agents["Reward"]["own"], strict=True))
            for slot in np.flatnonzero(before["alive"][world] & ~terminated[world]):
                assert reward[world, slot] == living[ids[slot]]
                assert truncated[world, slot] == sim.done
            deaths += len(died)
            if info["done"][world]:
                resets += 1
                sim.reset(sim.seed + 3)
            else:
                assert not info["alive"][world, terminated[world]].any()
    assert deaths > 20 and resets >= 6


def test_the_time_limit_truncates_and_hands_over_the_last_observation():
    env = terrarium.vector_env(drawn("A", ticks=2).scenario)
    env.reset()
    assert "final_observation" not in env.step([[NOOP]])[4]
    observations, _, terminated, truncated, info = env.step([[NOOP]])
    assert (terminated.item(), truncated.item()) == (False, True)
    assert info["final_observation"][0, 0, 0] == pytest.approx(0.998)
    assert observations[0, 0, 0] == 1 and env.batch.world.seed.tolist() == [1]


def test_reused_buffers_hold_only_the_latest_final_observations():
    scenario = drawn("AB", "AB", effects__attack_damage=1, end__extinct=["B"]).scenario
    env = terrarium.vector_env(scenario, worlds=2, copy=False)
    for ending in (0, 1):
        actions = np.full((2, 2), NOOP)
        actions[ending, 0] = 13
        last = env.step(actions)[4]["final_observation"]
        assert last[ending, 0, 2] == pytest.approx(0.98) and not last[1 - ending].any()


def test_an_end_condition_terminates_the_survivors():
    scenario = drawn("AB", "AB", effects__attack_damage=1, end__extinct=["B"]).scenario
    *_, terminated, truncated, info = terrarium.vector_env(scenario).step([[13, NOOP]])
    assert terminated.all() and not truncated.any() and info["alive"].all()


def test_arrays_are_the_callers_unless_copy_is_off():
    for copy in (True, False):
        env = terrarium.vector_env("survival", copy=copy)
        first, _ = env.reset()
        second, *_ = env.step(np.full((1, 30), NOOP))
        assert np.shares_memory(first, second) != copy


def test_groups_with_a_policy_act_by_themselves_and_have_no_slots():
    scenario = drawn("A....\n....B", "AB").scenario
    env = terrarium.vector_env(scenario, worlds=2, policies={"A": "forager"})
    sim = terrarium.Simulation(scenario, seed=1)
    for _ in range(20):
        observations, *_, info = env.step([[NOOP], [NOOP]])
        sim.step({2: NOOP})
    assert info["agent_id"].tolist() == [[2], [2]]
    assert np.array_equal(observations[1, 0], sim.observations[1])


def test_running_out_of_slots_names_the_setting():
    env = terrarium.vector_env(drawn("AA", births__enabled=True).scenario, slots=2)
    with pytest.raises(TerrariumError, match="larger `slots`"):
        env.step([[14, NOOP]])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([[15, 0]], r"actions\[0, 0\] is 15"),
        ([[0, -1]], r"actions\[0, 1\] is -1"),
        (np.array([[0, 2**64 - 1]], np.uint64), "Actions go from 0 to 14"),
        ([0, 0], r"shape \(1, 2\)"),
        ([[0.5, 1]], "whole numbers"),
    ],
)
def test_wrong_actions_are_refused_before_anything_changes(actions, message):
    env = terrarium.vector_env(drawn("AA").scenario)
    before = env.snapshot()
    with pytest.raises(TerrariumError, match=message):
        env.step(actions)
    assert env.snapshot() == before


def test_a_restored_environment_continues_exactly():
    actions = np.random.default_rng(1).integers(0, 15, (90, 2, 20))
    first, second = (
        terrarium.vector_env("survival", worlds=2, seed=seed, overrides=CROWDED) for seed in (0, 9)
    )
    for row in actions[:45]:
        observations, *_ = first.step(row)
    assert np.array_equal(second.restore(first.snapshot())[0], observations)
    for row in actions[45:]:
        for ours, theirs in zip(first.step(row)[:4], second.step(row)[:4], strict=True):
            assert np.array_equal(ours, theirs)


def test_observations_stay_inside_their_space():
    env = terrarium.vector_env("survival", worlds=2, overrides=CROWDED)
    space = env.single_observation_space
    for row in np.random.default_rng(2).integers(0, 15, (50, 2, 20)):
        observations, *_ = env.step(row)
        assert (observations >= space.low).all() and (observations <= space.high).all()
