import copy

import esper
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import terrarium
from helpers import cli, drawn
from terrarium import AgentGroup, Reward, Simulation, TerrariumError, harm
from terrarium.systems.mods.groups import reward_groups

TRIO = {"world": {"map": "A.A.A"}, "agents": {"a": {"symbol": "A"}}, "mods": ["groups"]}


def shares(sim):
    """Play a tick of NOOP; returns the group reward of everyone who began it, by id."""
    sim.step(dict.fromkeys(sim.agent_ids.tolist(), "NOOP"))
    parts = [sim.world.agents.raw, *sim.world.agents.removed]
    pairs = (
        zip(part["id"].tolist(), part[Reward]["group"].tolist(), strict=True) for part in parts
    )
    return {entity: reward for pair in pairs for entity, reward in pair}


def group_of(host, *members):
    group = AgentGroup(host)
    for member in members:
        group.register_agent(member)
    return group


@pytest.fixture
def sim():
    return Simulation(TRIO)


def test_reward_goes_undivided_to_each_member_and_apart_from_its_own(sim):
    group = group_of(sim, 1, 2)
    group.add_group_reward(1.5)
    group.add_group_reward(np.float32(0.5))
    assert shares(sim) == {1: 2, 2: 2, 3: 0}
    assert sim.world.agents.raw[Reward]["own"] == pytest.approx([-0.0025] * 3)
    assert shares(sim) == {1: 0, 2: 0, 3: 0}


def test_set_replaces_and_a_late_joiner_gets_nothing_from_before(sim):
    group = group_of(sim, 1)
    group.add_group_reward(7)
    group.set_group_reward(2)
    group.register_agent(2)
    group.add_group_reward(1)
    group.register_agent(3)
    assert shares(sim) == {1: 3, 2: 1, 3: 0}


def test_repeats_change_nothing_and_a_second_group_is_refused(sim):
    first, second = group_of(sim, 1, 1, 2), group_of(sim, 3)
    before = sim.state_hash()
    first.unregister_agent(3)
    first.unregister_agent(99)
    with pytest.raises(TerrariumError, match=r"^Agent 1 is already in group 1"):
        second.register_agent(1)
    assert sim.state_hash() == before
    assert (first.registered_agents, second.registered_agents) == ([1, 2], [3])
    assert first.id != second.id


@pytest.mark.parametrize("reward", [float("nan"), float("inf"), -np.inf, 1e39, "1", None])
def test_a_reward_that_is_no_finite_number_is_refused(sim, reward):
    group = group_of(sim, 1)
    for give in (group.add_group_reward, group.set_group_reward):
        with pytest.raises(TerrariumError, match="finite number"):
            give(reward)
    assert shares(sim)[1] == 0


def test_dispose_unregisters_everyone_and_ends_no_episode():
    env = terrarium.parallel_env(TRIO)
    with group_of(env, "a_0", "a_1") as group:
        assert group.registered_agents == ["a_0", "a_1"]
    assert group.registered_agents == []
    env.step(dict.fromkeys(env.agents, 11))
    assert len(env.agents) == 3


@pytest.mark.parametrize(
    ("method", "flag"), [("end_group_episode", 2), ("group_episode_interrupted", 3)]
)
def test_ending_terminates_and_interrupting_truncates_and_members_stay(method, flag):
    env = terrarium.vector_env(TRIO, 2)
    group = AgentGroup(env.batch.world, 1)
    group.register_agent(1)
    group.register_agent(3)
    group.add_group_reward(4)
    getattr(group, method)()
    outcome = env.step(np.full((2, 3), 11))
    assert outcome[flag].tolist() == [[False] * 3, [True, False, True]]
    assert not outcome[5 - flag].any()
    assert outcome[4]["group_reward"].tolist() == [[0, 0, 0], [4, 0, 4]]
    assert group.registered_agents == [1, 3]
    assert not env.step(np.full((2, 3), 11))[flag].any()


def test_a_group_outlasts_an_adapters_reset():
    env = terrarium.parallel_env(TRIO)
    empty, group = AgentGroup(env), group_of(env, *env.agents)
    group.end_group_episode()
    assert all(env.step(dict.fromkeys(env.agents, 11))[2].values())
    assert env.agents == []
    env.reset()
    assert group.registered_agents == ["a_0", "a_1", "a_2"]
    assert empty.registered_agents == []
    group.add_group_reward(1)
    assert env.step(dict.fromkeys(env.agents, 11))[4]["a_1"]["group_reward"] == 1


@pytest.mark.parametrize("place", [{"before": "death"}, {"after": "birth"}])
def test_a_member_that_dies_as_its_team_scores_is_paid_once_and_leaves(place):
    def mod(mod):
        mod.add_system(lambda world: harm(world, world.agents.ids == 1, 1, "attack"), name="kill")
        mod.add_system(lambda world: AgentGroup(world, id=1).add_group_reward(3), **place)

    env = terrarium.parallel_env(TRIO, mods=[mod])
    group = group_of(env, "a_0", "a_1")
    group.add_group_reward(0.5)
    _, rewards, terminated, _, infos = env.step(dict.fromkeys(env.agents, 11))
    assert [info["group_reward"] for info in infos.values()] == [3.5, 3.5, 0]
    assert rewards["a_0"] == pytest.approx(-0.0025 - 2 - 10)
    assert terminated == {"a_0": True, "a_1": False, "a_2": False}
    assert group.registered_agents == ["a_1"]
    infos = env.step(dict.fromkeys(env.agents, 11))[4]
    assert {name: info["group_reward"] for name, info in infos.items()} == {"a_1": 3, "a_2": 0}


def test_a_member_removed_between_ticks_gets_only_what_was_pending(sim):
    group = group_of(sim, 1, 2)
    group.add_group_reward(1)
    sim.apply("remove", entity=1)
    group.add_group_reward(10)
    assert shares(sim) == {1: 1, 2: 11, 3: 0}


def test_a_scenarios_team_reward_pays_the_whole_team_for_each_members_event():
    sim = drawn(
        "A~A.C\nB~...",
        "ABC",
        mods=["groups"],
        agents__A__team_reward={"drank": 0.25, "died": -2},
        agents__C__team=0,
    )
    with sim.edit() as world:
        world.agents[terrarium.Needs]["health"][0] = 0
    sim.step({1: "DRINK", 2: "DRINK", 3: "DRINK", 4: "NOOP"})
    assert sim.world.agents.raw[Reward]["group"].tolist() == [-1.5, 0, -1.5]
    assert sim.world.agents.removed[0][Reward]["group"].tolist() == [-1.5]
    newcomer = sim.apply("add_agent", group="C")
    assert AgentGroup.of(sim, 2).registered_agents == [2, 4, newcomer]
    assert AgentGroup.of(sim, 3) is None


def test_mistakes_in_setting_up_name_their_remedy():
    with pytest.raises(TerrariumError, match="Did you mean 'escaped'"):
        Simulation("dungeon-escape", overrides={"agents.party.team_reward.escape": 1})
    with pytest.raises(TerrariumError, match=r'mods=\["groups"\]'):
        AgentGroup(Simulation())


def test_column_systems_and_plain_processors_pay_groups_in_a_batch():
    class Plain(esper.Processor):
        def process(self, world):
            AgentGroup.of(world, 1).add_group_reward(world.seed)

    def mod(mod):
        mod.add_system(Plain())
        mod.add_system(lambda world: reward_groups(world, world.agents.world == 1, 10))

    env = terrarium.vector_env(TRIO, 2, seed=5, mods=[mod], overrides={"agents.a.team_reward": {}})
    assert env.step(np.full((2, 3), 11))[4]["group_reward"].tolist() == [[5] * 3, [36] * 3]


def test_group_calls_are_recorded_and_the_replay_keeps_the_two_rewards_apart(sim, tmp_path):
    group = group_of(sim, 1)
    with sim.record(tmp_path / "a.replay"):
        group.register_agent(2)
        group.add_group_reward(2)
        twin = copy.deepcopy(sim)
        sim.run(3)
    reward = terrarium.Replay.open(tmp_path / "a.replay")[1].agents["Reward"]
    assert reward["group"].tolist() == [2, 2, 0]
    assert (reward["own"] < 0).all()
    assert shares(twin) == {1: 2, 2: 2, 3: 0}
    cli("verify", tmp_path / "a.replay")


CALLS = st.tuples(
    st.sampled_from(["join", "leave", "add", "set", "tick"]), st.integers(0, 1), st.integers(1, 3)
)


def test_any_sequence_of_calls_matches_a_plain_model(sim):
    @given(st.lists(CALLS, max_size=25))
    def check(calls):
        sim.reset(0)
        groups, homes, owed = [AgentGroup(sim), AgentGroup(sim)], {}, dict.fromkeys((1, 2, 3), 0)
        for call, which, number in [*calls, ("tick", 0, 0)]:
            group, members = groups[which], [each for each in homes if homes[each] == which]
            if call == "join" and homes.setdefault(number, which) == which:
                group.register_agent(number)
            elif call == "leave":
                group.unregister_agent(number)
                homes = {
                    each: home for each, home in homes.items() if (each, home) != (number, which)
                }
            elif call in ("add", "set"):
                getattr(group, f"{call}_group_reward")(number)
                owed |= {each: number + owed[each] * (call == "add") for each in members}
            elif call == "tick":
                assert shares(sim) == owed
                owed = dict.fromkeys(owed, 0)

    check()
