import pickle
from collections import Counter

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import parallel_to_aec

import terrarium
from terrarium import TerrariumError, parallel_env
from terrarium.scenarios.documents import bundled_names

# A crowded pen in which agents mate all the time and die of thirst within a dozen ticks.
TURNOVER = {
    "ticks": 40,
    "world": {"map": "AAAA\nAAAA\nAAAA"},
    "agents": {"a": {"symbol": "A"}},
    "actions": ["N", "S", "NOOP", "ATTACK", "MATE"],
    "births": {"enabled": True, "max_population": 30},
    "needs": {"thirst_rate": 0.25, "thirst_damage": 0.15},
    "effects": {"attack_damage": 0.4},
}
CASES = {name: {"scenario": name, "overrides": {"ticks": 6}} for name in bundled_names()} | {
    "a whole hunt": {"scenario": "predator-prey"},
    "a whole raid": {"scenario": "dungeon-escape"},
    "scripted prey": {
        "scenario": "predator-prey",
        "policies": {"prey": "evader"},
        "overrides": {"ticks": 20},
    },
    "turnover": {"scenario": TURNOVER},
    "turnover in slots": {"scenario": TURNOVER, "fixed_slots": 60, "overrides": {"ticks": 15}},
}


def random_steps(env, seed=0):
    env.reset(seed=seed)
    rng = np.random.default_rng(seed)
    while env.agents:
        yield env.step({name: rng.integers(env.action_space(name).n) for name in env.agents})


@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo.test.api_test")  # on style alone
@pytest.mark.filterwarnings("error::UserWarning:pettingzoo.test.parallel_test")
@pytest.mark.parametrize("case", CASES)
def test_pettingzoos_own_tests_pass(case):
    envs = [parallel_env(**CASES[case]) for _ in range(2)]
    parallel_api_test(envs[0], num_cycles=1000)
    api_test(parallel_to_aec(envs[0]), num_cycles=60)
    parallel_seed_test(iter(envs).__next__)
    seed_test(map(parallel_to_aec, envs).__next__)


@pytest.mark.parametrize("case", CASES)
def test_observations_and_the_state_stay_inside_their_spaces(case):
    env = parallel_env(**CASES[case])
    for observations, _, _, _, infos in random_steps(env):
        assert all(
            env.observation_space(name).contains(seen) for name, seen in observations.items()
        )
        assert all(info["action_mask"].dtype == np.int8 for info in infos.values())
    assert env.state_space.contains(env.state())


def test_each_death_is_terminated_once_and_the_time_limit_truncates():
    env = parallel_env(TURNOVER)
    ends, deaths = Counter(), set()
    for _, _, terminated, truncated, _ in random_steps(env):
        died = env.simulation.world.events.named("died")["subject"].tolist()
        assert {name for name in terminated if terminated[name]} == set(map(env.agent_of, died))
        assert not any(truncated.values()) or env.simulation.tick == 40
        ends.update(name for flags in (terminated, truncated) for name in flags if flags[name])
        deaths.update(died)
    assert len(deaths) > 60
    assert any(truncated.values())
    assert ends == Counter(env.possible_agents)
    assert set(ends.values()) == {1}


def test_it_agrees_with_the_vector_env():
    env, batch = parallel_env("savanna", seed=4), terrarium.vector_env("savanna", seed=4)
    env.reset()
    for codes in np.random.default_rng(0).integers(0, 15, (20, 33)):
        observations, rewards, *_, infos = env.step(
            dict(zip(env.possible_agents, codes, strict=True))
        )
        expected, earned, *_, info = batch.step(codes[None])
        slots = [env.entity_of(name) - 1 for name in observations]
        assert (np.array(list(observations.values())) == expected[0, slots]).all()
        assert list(rewards.values()) == earned[0, slots].tolist()
        assert (
            np.array([each["action_mask"] for each in infos.values()])
            == info["action_mask"][0, slots]
        ).all()


def test_what_a_step_returns_is_the_callers_to_keep():
    steps = random_steps(parallel_env(TURNOVER))
    first = next(steps)
    kept = pickle.dumps(first)
    next(steps)
    assert pickle.dumps(first) == kept


def test_a_slot_stays_empty_for_a_step_and_then_takes_a_newborn():
    env = parallel_env(TURNOVER, fixed_slots=60)
    holders, reused = {}, 0
    for observations, rewards, terminated, truncated, infos in random_steps(env):
        assert list(observations) == env.possible_agents
        assert not any(terminated.values()) or env.simulation.tick == 40
        for slot, info in infos.items():
            before = holders.get(slot, {"alive": False, "ended": False})
            if before["alive"]:
                assert info["agent_id"] == before["agent_id"]
            elif info["alive"]:
                reused += before["ended"]
            else:
                assert (rewards[slot], observations[slot].any()) == (0, False)
            assert info["action_mask"].any()
        assert sum(info["alive"] for info in infos.values()) == env.simulation.alive or any(
            truncated.values()
        )
        holders = infos
    assert reused > 10


def test_too_few_slots_is_an_error_that_names_the_setting():
    with pytest.raises(TerrariumError, match="fixed_slots"):
        list(random_steps(parallel_env(TURNOVER, fixed_slots=13)))


def test_stepping_on_past_that_error_never_leaves_an_agent_out():
    env = parallel_env("predator-prey", fixed_slots=4)
    env.simulation.apply("add_agent", group="prey")
    for _ in range(2):
        with pytest.raises(TerrariumError, match="fixed_slots"):
            env.step(dict.fromkeys(env.agents, 4))


def test_policies_must_name_their_groups():
    with pytest.raises(TerrariumError, match="by group"):
        parallel_env("predator-prey", policies="evader")


def test_the_default_slots_hold_the_heaviest_turnover():
    assert len(list(random_steps(parallel_env(TURNOVER, fixed_slots=True)))) == 40


def test_listed_agents_keep_their_names_and_their_info_describes_them():
    agents = {"Ada": {"count": 1, "team": "predator_2"}, "prey_0": {"count": 1, "team": 1}}
    env = parallel_env({"extends": "predator-prey", "agents": agents})
    info = env.reset()[1]["Ada"]
    assert env.agents == ["predators_0", "predators_1", "prey_1", "prey_2", "Ada", "prey_0"]
    told = {key: info[key] for key in ("name", "type", "team", "speed", "stamina")}
    assert told == {
        "name": "Ada",
        "type": "predator",
        "team": "predator_2",
        "speed": 1,
        "stamina": 10,
    }


def test_group_reward_joins_the_reward_only_on_request():
    for added in (False, True):
        env = parallel_env("dungeon-escape", add_group_reward=added)
        terrarium.AgentGroup.of(env, "party_0").add_group_reward(2)
        _, rewards, _, _, infos = env.step(dict.fromkeys(env.agents, 4))
        assert (rewards["party_1"], infos["party_1"]["group_reward"]) == (2 * added, 2)


def test_agents_added_and_removed_through_the_simulation_are_reported():
    env = parallel_env("predator-prey")
    env.simulation.apply("remove", entity=env.entity_of("predators_0"))
    env.simulation.apply("add_agent", group="prey")
    _, rewards, terminated, _, _ = env.step(dict.fromkeys(env.agents, 4))
    assert (rewards["predators_0"], terminated["predators_0"]) == (0, True)
    assert env.agents == ["predators_1", "prey_0", "prey_1", "prey_2"]


def test_reset_moves_on_a_seed_and_a_pickled_copy_plays_the_same():
    env = parallel_env("predator-prey", seed=7)
    env.reset()
    env.step(dict.fromkeys(env.agents, 0))
    env.reset()
    twin = pickle.loads(pickle.dumps(env))
    for each in (env, twin):
        each.step(dict.fromkeys(each.agents, 1))
    assert twin.simulation.state() == env.simulation.state()
    assert env.simulation.seed == 8


def test_the_state_and_the_renderings_show_the_map():
    scenario = {"world": {"map": "A*#\n~^."}, "agents": {"a": {"symbol": "A"}}}
    env = parallel_env(scenario, render_mode="ansi")
    planes = dict(zip(env.state_planes, env.state().transpose(2, 0, 1), strict=True))
    where = {name: np.argwhere(plane).tolist() for name, plane in planes.items()}
    assert where == {
        **{"rough": [[0, 1]], "wall": [[1, 2]], "food": [[1, 1]], "water": [[0, 0]]},
        **{name: [[1, 0]] for name in ("group.a", "hunger", "thirst", "energy", "health")},
    }
    assert env.render() == "A*#\n~^."
    frame = parallel_env(scenario, render_mode="rgb_array").render()
    assert (frame.dtype, frame.shape[2]) == (np.uint8, 3)
    assert len(np.unique(frame[::8, ::8].reshape(-1, 3), axis=0)) >= 5


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({}, "no action for the agent 'a'"),
        ({"a": 1.5}, "whole number"),
        ({"a": 15}, "'a' chose 15.*from 0 to 14"),
        ({"a": 2**70}, "whole number"),
        ({"a": np.array([1, 2])}, "whole number"),
        (np.array([3]), "a dict"),
        ({"a": -1}, "'a' chose -1.*from 0 to 14"),
    ],
)
def test_a_wrong_action_is_refused_and_plays_nothing(action, message):
    env = parallel_env({"world": {"map": "A"}, "agents": {"a": {"symbol": "A"}}})
    with pytest.raises(TerrariumError, match=message):
        env.step(action)
    assert env.simulation.tick == 0
