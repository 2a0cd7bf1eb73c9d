import pickle

import numpy as np
import pytest

import terrarium
from helpers import cli
from terrarium import Agent, Environment, MultiAgent, ScenarioEnvironment, TerrariumError


class Counting(Environment):
    def __init__(self):
        super().__init__()
        self.log = []
        self._state["total"] = 0

    def reset(self):
        self.log.append("reset")
        self._state = {"total": 0}

    def observe(self, agent):
        self.log.append(f"observe {agent.id}")
        return self._state["total"]

    def step(self, actions):
        self.log.append("step")
        self._state["total"] += sum(actions.values())
        return {"rewards": {name: actions[name] for name in self._agents}, "done": False, "info": 1}


class Constant(Agent):
    def __init__(self, name, action=1, log=None, group=None):
        super().__init__(name)
        self.action, self.log, self.group = action, [] if log is None else log, group

    def act(self, observation):
        self.log.append(f"act {self.id}")
        return self.action

    def reset(self):
        self.log.append(f"reset {self.id}")


def test_an_agents_id_is_its_name_unless_set():
    agent = Agent("scout")
    assert agent.id == "scout"
    agent.id = 0
    assert (agent.id, agent.name) == (0, "scout")
    assert Agent().id != Agent().id


def test_everyone_observes_then_acts_then_the_environment_steps_even_before_a_reset():
    env = Counting()
    system = MultiAgent([Constant("a", 1, env.log), Constant("b", 2, env.log)], env)
    assert system.step() == {
        "observations": {"a": 0, "b": 0},
        "actions": {"a": 1, "b": 2},
        "rewards": {"a": 1, "b": 2},
        "done": False,
        "info": 1,
    }
    assert env.log == ["observe a", "observe b", "act a", "act b", "step"]
    assert (system.step_count, len(system), env.state) == (1, 2, {"total": 3})
    env.log.clear()
    assert system.reset() == {"a": 0, "b": 0}
    assert env.log == ["reset", "reset a", "reset b", "observe a", "observe b"]
    assert system.step_count == 0


@pytest.fixture(params=[Counting, ScenarioEnvironment])
def system(request):
    return MultiAgent([], request.param())


def test_it_may_start_empty_and_registers_agents_with_the_environment(system):
    assert system.step()["rewards"] == {}
    agent = Constant("a")
    system.add_agent(agent)
    assert system.environment.agents == {"a": agent}
    assert system.remove_agent("a") is agent
    assert system.remove_agent("a") is None
    assert system.environment.agents == {}


def test_removing_while_looping_skips_nobody(system):
    for name in "abcd":
        system.add_agent(Constant(name))
    assert [system.remove_agent(agent.id).id for agent in system.agents] == list("abcd")


def test_a_just_added_agent_has_a_reward_in_the_last_result(system):
    system.add_agent(Constant("a"))
    result = system.step()
    system.add_agent(Constant("b"))
    assert [result["rewards"][agent.id] != 0 for agent in system.agents] == [True, False]


def test_a_duplicate_id_is_refused_and_changes_nothing(system):
    first, env = Constant("a"), system.environment
    with pytest.raises(TerrariumError, match="already an agent"):
        MultiAgent([Constant("b"), Constant("b")], env)
    system.add_agent(first)
    for add in (system.add_agent, env.register_agent):
        with pytest.raises(TerrariumError, match="already an agent"):
            add(Constant("a"))
    assert (system.agents, env.agents) == ([first], {"a": first})


def test_a_beginners_slips_are_named():
    class Listing(Environment):
        def step(self, actions):
            return {"rewards": [1.0]}

    for agent, env, message in (
        (Constant("a"), "survival", "Expected an Environment"),
        (Constant, Counting(), "not the class"),
        (Constant("a"), Listing(), '"rewards" by agent id'),
    ):
        with pytest.raises(TerrariumError, match=message):
            MultiAgent([agent], env).step()


def test_agents_take_over_founders_and_later_ones_are_real_entities_in_the_replay(tmp_path):
    env = ScenarioEnvironment("survival", seed=2)
    system, sim = MultiAgent([Constant("a", "REST"), Constant("b", 11)], env), env.simulation
    with sim.record(tmp_path / "a.replay"):
        assert system.reset()["b"].tolist() == sim.observations[1].tolist()
        assert system.step()["rewards"] == pytest.approx({"a": -0.0025, "b": -0.0025})
        system.add_agent(Constant("c", "NOOP"))
        system.step()
        system.remove_agent("a")
        system.step()
    replay = terrarium.Replay.open(tmp_path / "a.replay")
    assert [len(state.agents["id"]) for state in replay] == [30, 30, 31, 30]
    assert replay[3].agents["id"][[0, -1]].tolist() == [2, env.entity_of("c")]
    cli("verify", tmp_path / "a.replay")


def test_a_death_is_reported_once_and_a_reset_revives():
    scenario = {
        "extends": "predator-prey",
        "world": {"map": "Pr..r"},
        "predator_prey": {"captures": 0},
        "agents": {"predators": {"symbol": "P"}, "prey": {"symbol": "r"}},
    }
    env = ScenarioEnvironment(scenario, group="prey")
    system = MultiAgent([Constant("hare", "NOOP"), Constant("fox", "E", group="predators")], env)
    first, second = system.step(), system.step()
    assert (first["rewards"], second["rewards"]) == (
        {"hare": -100, "fox": 95},
        {"hare": 0, "fox": -5},
    )
    assert [each["info"]["hare"]["terminated"] for each in (first, second)] == [True, False]
    assert not second["observations"]["hare"].any()
    assert not second["done"]
    system.remove_agent("fox")
    assert system.step()["done"]
    system.reset()
    assert env.is_alive("hare")
    assert env.simulation.alive == 3


def test_a_wrong_action_or_group_names_the_choices():
    system = MultiAgent([Constant("a", "UP")], ScenarioEnvironment("predator-prey"))
    with pytest.raises(TerrariumError, match=r"'a' chose 'UP'.*E, N, W, S, NOOP"):
        system.step()
    with pytest.raises(TerrariumError, match="Did you mean 'prey'"):
        system.add_agent(Constant("b", group="pray"))
    assert len(system) == len(system.environment.agents) == 1


@pytest.mark.parametrize("action", [2, "E", np.int8(2), np.array(2), np.str_("E")], ids=repr)
def test_an_action_is_a_name_or_any_whole_number(action):
    env = ScenarioEnvironment({"world": {"map": "A."}, "agents": {"a": {"symbol": "A"}}})
    MultiAgent([Constant("a", action)], env).step()
    assert env.simulation.state().agents["Position"].tolist() == [(1, 0)]


@pytest.mark.parametrize("action", [-1, 15, 1.5, [2], np.array([1, 2]), "e"], ids=repr)
def test_anything_else_is_refused_unless_the_agent_is_dead(action):
    env = ScenarioEnvironment()
    system = MultiAgent([Constant("a"), Constant("b", action)], env)
    with pytest.raises(TerrariumError, match="'b' chose"):
        system.step()
    assert env.simulation.tick == 0
    env.simulation.apply("remove", entity=env.entity_of("b"))
    assert not system.step()["info"]["b"]["alive"]


def test_it_is_done_once_each_agents_episode_has_ended_even_at_different_ticks():
    env = ScenarioEnvironment(mods=["groups"])
    system, done = MultiAgent([Constant("a"), Constant("b")], env), []
    for name in "ab":
        with terrarium.AgentGroup(env) as group:
            group.register_agent(name)
            group.group_episode_interrupted()
        result = system.step()
        assert [key for key, info in result["info"].items() if info["truncated"]] == [name]
        done.append(result["done"])
    assert done == [False, True]
    system.reset()
    assert not system.step()["done"]


def test_a_subclass_that_changes_observe_is_heeded():
    class Hungry(ScenarioEnvironment):
        def observe(self, agent):
            return super().observe(agent)[0]

    assert MultiAgent([Constant("a")], Hungry()).step()["observations"] == {"a": 1}


def test_a_founder_that_was_removed_is_not_taken_over():
    env = ScenarioEnvironment()
    env.simulation.apply("remove", entity=1)
    MultiAgent([Constant("a")], env)
    assert env.entity_of("a") == 2


def test_through_deaths_and_arrivals_each_agent_gets_its_own_rows_and_a_copy_agrees():
    env = ScenarioEnvironment(overrides={"needs.thirst_rate": 0.2, "needs.thirst_damage": 0.25})
    system = MultiAgent([Constant(index, index % 15) for index in range(9)], env)
    for tick in range(14):
        system.add_agent(Constant(f"guest {tick}", None))
        system.remove_agent(tick if tick % 2 else None)
        expected = {name: env.observe(name) for name in env.agents}
        twin = pickle.loads(pickle.dumps(system)) if tick == 8 else None
        result = system.step()
        assert twin is None or twin.step()["rewards"] == result["rewards"]
        for name, info in result["info"].items():
            assert (result["observations"][name] == expected[name]).all()
            assert (info["action_mask"] == env.action_mask(name)).all()
            assert info["alive"] == env.is_alive(name)
    assert {info["alive"] for info in result["info"].values()} == {True, False}
