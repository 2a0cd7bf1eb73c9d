"""Outcomes on small maps, against values worked out by hand."""

import numpy as np
import pytest

import terrarium
from helpers import drawn, events_of
from terrarium import Needs, Position

DECAY = -0.001 - 0.0015  # the reward of a tick in which nothing else happens


def with_needs(sim, **needs):
    with sim.edit() as world:
        for name, value in needs.items():
            world.agents[Needs][name] = value
    return sim


def column(sim, component, field):
    return sim.state().agents[component][field].tolist()


def needs(sim, row=0):
    return pytest.approx(sim.state().agents["Needs"][row].tolist(), abs=1e-12)


def causes(sim):
    return [sim.world.blueprint.causes[int(e["value"])] for e in sim.world.events.named("died")]


def test_the_seven_systems_run_in_order():
    names = [system.name for system in terrarium.Simulation().world.blueprint.systems]
    assert names == ["perception", "policy", "movement", "resolve", "physiology", "death", "birth"]


@pytest.mark.parametrize(
    ("move", "cell"),
    {"N": (1, 2), "NE": (2, 2), "E": (2, 1), "SE": (2, 0),
     "S": (1, 0), "SW": (0, 0), "W": (0, 1), "NW": (0, 2)}.items(),
)  # fmt: skip
def test_each_move_goes_one_cell(move, cell):
    sim = drawn("...\n.A.\n...")
    sim.step({1: move})
    assert sim.state().agents["Position"].tolist() == [cell]
    assert needs(sim) == (0.999, 0.9985, 0.998, 1)
    assert column(sim, "Reward", "own") == pytest.approx([DECAY - 0.25 * 0.002])


def test_only_a_moves_destination_matters():
    sim = drawn("#^\nA~")
    sim.step({1: "NE"})
    assert sim.state().agents["Position"].tolist() == [(1, 1)]
    assert column(sim, "Needs", "energy") == [0.996]


@pytest.mark.parametrize("action", ["N", "E", "S", "W", "EAT", "GIVE", "ATTACK", "MATE"])
def test_what_cannot_happen_only_frustrates(action):
    sim = drawn("#.\nA~")
    sim.step({1: action})
    assert sim.state().agents["Position"].tolist() == [(0, 0)]
    assert needs(sim) == (0.999, 0.9985, 1, 1)
    assert sim.observations[0, 104:109].tolist() == [0, 0, 0, 0, 1]
    assert sim.observations[0, 138 + sim.world.action_code(action)] == 1
    assert events_of(sim) == []


def test_energy_pays_for_exactly_five_hundred_steps():
    sim = drawn("A.")
    for tick in range(500):
        sim.step({1: "EW"[tick % 2]})
    assert column(sim, "Action", "failed") == [False] and column(sim, "Needs", "energy") == [0]
    sim.step({1: "E"})
    assert column(sim, "Action", "failed") == [True]
    sim.step({1: "REST"})
    assert column(sim, "Needs", "energy") == [0.02]


def test_eating_and_drinking():
    sim = with_needs(drawn("A*.\n..~"), hunger=0.5, thirst=0.3)
    sim.step({1: "DRINK"})
    assert column(sim, "Action", "failed") == [True]
    sim.step({1: "E"})
    sim.step({1: "EAT"})
    assert events_of(sim) == [("ate", 1, 3)]
    assert column(sim, "Reward", "own") == pytest.approx([0.4 + DECAY])
    assert column(sim, "Emotions", "joy") == [1]
    sim.step({1: "DRINK"})
    assert needs(sim) == (0.896, 0.794, 0.998, 1)
    assert column(sim, "Emotions", "joy") == pytest.approx([0.99])
    sim.step({1: "DRINK"})  # succeeds when full, and is clamped before thirst falls
    assert events_of(sim) == [("drank", 1, 0)] and column(sim, "Needs", "thirst") == [0.9985]


def test_food_returns_350_ticks_later_on_a_free_passable_cell():
    sim = drawn("A*#~*", needs__thirst_rate=0)
    sim.step({1: "E"})
    sim.step({1: "EAT"})
    for _ in range(349):
        sim.step({1: "NOOP"})
    assert sim.state().tables["food"]["Food"]["standing"].tolist() == [False, True]
    sim.step({1: "NOOP"})
    assert events_of(sim) == [("food_returned", 3, 0)]
    assert sim.state().tables["food"]["Position"]["x"][0] in (0, 1)


def test_giving_is_remembered_and_cannot_be_passed_on_in_the_same_tick():
    sim = with_needs(drawn("AB", "AB"), hunger=[0.5, 0.05])
    sim.step({1: "GIVE", 2: "GIVE"})
    assert column(sim, "Needs", "hunger") == pytest.approx([0.399, 0.149])
    assert events_of(sim) == [("gave", 1, 2)]
    assert sim.observations[1, 104:113].tolist() == [0, 0, 1, 0, 1, 0, 0, 1, 0]


def test_an_attack_lands_after_movement():
    sim = drawn("A.B", "AB")
    sim.step({1: "ATTACK", 2: "W"})
    assert needs(sim, 0) == (0.999, 0.9985, 0.98, 1)
    assert needs(sim, 1) == (0.999, 0.9985, 0.998, 0.951)
    assert column(sim, "Reward", "own") == pytest.approx([DECAY - 0.005, DECAY - 0.0005 - 0.098])
    assert sim.observations[1, 104:113].tolist() == [1, 0, 0, 1, 0, 0, 0, 0, 1]


def test_a_social_action_takes_the_nearest():
    sim = drawn("B.\nCA", "ABC")
    sim.step({1: "ATTACK", 2: "NOOP", 3: "NOOP"})
    assert events_of(sim) == [("attacked", 1, 3)]


def test_only_the_last_four_attackers_are_remembered():
    sim = drawn("AAAAAA", needs__healing=0)
    with sim.edit() as world:
        world.agents[Position]["x"] = [0, 5, 5, 5, 5, 5]
    for attacker in (2, 3, 2, 4, 5, 6):
        with sim.edit() as world:
            world.agents[Position]["x"][1:] = 5
            world.agents[Position]["x"][attacker - 1] = 1
        sim.step(dict.fromkeys(range(1, 7), "NOOP") | {attacker: "ATTACK"})
    assert column(sim, "Attackers", "ids")[0] == [6, 5, 4, 2]


def test_an_idle_agent_dies_of_thirst_at_tick_1000():
    # Thirst is 0 from tick 667, and 334 losses of 0.003 take all its health.
    sim = drawn("A")
    while sim.alive:
        sim.step([11])
    assert sim.tick == 1000 and causes(sim) == ["thirst"]
    gone = sim.world.agents.removed[0]
    assert gone[terrarium.Reward]["own"] == pytest.approx([-10 - 0.001 - 2 * 0.001])


@pytest.mark.parametrize(
    ("hunger", "thirst", "damage", "cause"),
    [(0, 1, 0, "hunger"), (0, 0, 0, "thirst"), (0, 0, 0.003, "attack"), (0, 1, 0.002, "hunger")],
)
def test_the_cause_of_death_is_the_largest_loss(hunger, thirst, damage, cause):
    sim = drawn("AB", "AB", effects__attack_damage=damage)
    with_needs(sim, hunger=[hunger, 1], thirst=[thirst, 1], health=[0.003, 1])
    sim.step({1: "NOOP", 2: "ATTACK"})
    assert causes(sim) == [cause]


def test_healing_needs_both_above_half_and_does_not_raise_the_dead():
    sim = drawn("A.B.CD", "ABCD")
    with_needs(sim, health=[0.5, 0.5, 0.05, 1], hunger=[0.502, 0.501, 1, 1])
    sim.step({1: "NOOP", 2: "NOOP", 3: "NOOP", 4: "ATTACK"})
    assert column(sim, "Needs", "health") == [0.501, 0.5, 1]


def test_a_death_makes_nobody_miss_a_turn():
    sim = with_needs(drawn(".....\n.....\nAAAAA"), thirst=0, health=[1, 0.001, 1, 0.001, 1])
    sim.step([0] * 5)
    assert [(e["subject"], e["y"]) for e in sim.world.events.named("died")] == [(2, 1), (4, 1)]
    sim.step([0] * 3)
    assert sim.state().agents["Position"].tolist() == [(0, 2), (2, 2), (4, 2)]


def test_two_agents_can_kill_each_other():
    sim = with_needs(drawn("AB", "AB"), health=0.05)
    sim.step({1: "ATTACK", 2: "ATTACK"})
    assert causes(sim) == ["attack", "attack"]


def many_worlds(text, groups):
    return terrarium.Batch(drawn(text, groups).scenario, range(2000))


def test_mirrored_agents_each_win_half_the_contests():
    batch = many_worlds("A*B", "AB")
    batch.step(np.tile([2, 6], 2000))
    batch.step(np.full(4000, 8))
    winners, losers = (batch.world.events.named(name) for name in ("ate", "lost_contest"))
    assert len(winners) == len(losers) == 2000
    assert 0.46 <= np.mean(winners["subject"] == 1) <= 0.54
    anger = batch.world.agents[terrarium.Emotions]["anger"].reshape(2000, 2)
    assert (anger.argmax(axis=1) + 1 == losers["subject"]).all()


def test_tied_targets_are_drawn_fairly():
    batch = many_worlds(".B.\nBAB", "AB")
    batch.step(np.tile([13, 11, 11, 11], 2000))
    shares = np.bincount(batch.world.events.named("attacked")["target"])[2:] / 2000
    assert shares == pytest.approx([1 / 3] * 3, abs=0.04)


def test_a_group_cannot_take_an_action_it_lacks():
    sim = drawn("AB", "AB", policy="random", agents__A__actions=["N", "NOOP"])
    assert np.flatnonzero(sim.action_masks[0]).tolist() == [0, 11]
    sim.step({1: "ATTACK", 2: "NOOP"})
    assert events_of(sim) == [] and column(sim, "Action", "failed") == [True, False]


def test_a_scenarios_own_action_list_renumbers_them():
    sim = drawn("A.", policy="random", actions=["REST", "E"])
    sim.step([1])
    assert sim.state().agents["Position"].tolist() == [(1, 0)]
    assert sim.observations.shape == (1, 148) and sim.observations[0, 138:140].tolist() == [0, 1]


def test_generated_worlds_place_everything_on_distinct_passable_cells():
    for seed in range(10):
        state = terrarium.Simulation(seed=seed).state()
        agents, food, water = (set(t["Position"].tolist()) for t in state.tables.values())
        assert (len(agents), len(food)) == (30, 60)
        assert not (agents | food) & water


def test_a_lake_is_the_cells_whose_centres_are_in_its_disc():
    lakes = {"count": 1, "radius": [2, 2]}
    sim = terrarium.Simulation(seed=1, overrides={"world.lakes": lakes, "world.size": [300, 300]})
    assert len(sim.state().tables["water"]["id"]) == 13


def test_an_external_group_left_without_actions_is_named():
    sim = drawn("A.B", "AB", policy={"B": "external"})
    with pytest.raises(terrarium.TerrariumError, match=r"Agent 2 .* no action\. Its group, B"):
        sim.step()
    assert sim.tick == 0
