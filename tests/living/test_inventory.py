import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import terrarium
from helpers import drawn, events_of
from terrarium import Action, Benefactors, Emotions, Food, Needs, Position
from terrarium.systems.mods.inventory import Inventory

DEEDS = ["EAT", "GIVE", "HARVEST", "DROP", "TAKE"]


def carriers(text, **settings):
    settings = {"needs__hunger_rate": 0, "needs__start__hunger": 0.5, **settings}
    return drawn(text, mods=["inventory"], **settings)


def play(sim, *actions):
    sim.step(dict(zip(sim.agent_ids.tolist(), actions, strict=True)))


def equip(sim, row):
    """Has an agent harvest a new item, and returns the item's id."""
    x, y = sim.world.agents[Position][row].tolist()
    item = sim.apply("add_food", x=x, y=y)
    play(sim, *("HARVEST" if each == row else "NOOP" for each in range(sim.alive)))
    return item


def held(sim):
    return [items[:count].tolist() for count, items in sim.world.agents[Inventory]]


def possible(sim, row):
    return [name for name in DEEDS if sim.action_masks[row, sim.world.action_code(name)]]


def test_an_item_is_harvested_carried_and_dropped_elsewhere():
    sim = carriers("A*.", food__return_ticks=0)
    assert possible(sim, 0) == []
    play(sim, "E")
    assert possible(sim, 0) == ["EAT", "HARVEST"]
    play(sim, "HARVEST")
    assert (events_of(sim), held(sim)) == ([("harvested", 1, 2)], [[2]])
    assert possible(sim, 0) == ["EAT", "DROP"]
    assert not sim.observations[0, 6:22].any()
    play(sim, "E")
    play(sim, "DROP")
    assert (events_of(sim), held(sim)) == ([("dropped", 1, 2)], [[]])
    assert sim.world.table("food")[Position].tolist() == [(2, 0)]
    assert sim.observations[0, 6:10].tolist() == [0, 0, 0, 1]


def test_eat_takes_food_underfoot_first_and_then_what_is_carried():
    sim = carriers("A.", needs__start__hunger=0.1)
    carried, underfoot = equip(sim, 0), sim.apply("add_food", x=0, y=0)
    play(sim, "EAT")
    assert (events_of(sim), held(sim)) == ([("ate", 1, underfoot)], [[carried]])
    play(sim, "EAT")
    assert (events_of(sim), held(sim)) == ([("ate", 1, carried)], [[]])
    assert sim.world.agents[Needs]["hunger"] == pytest.approx([0.9])
    assert sim.world.table("food")[Food].tolist() == [(False, 352), (False, 351)]


def test_give_passes_the_oldest_item_and_with_empty_hands_hunger():
    sim = carriers("AA")
    older, newer = equip(sim, 0), equip(sim, 0)
    play(sim, "GIVE", "GIVE")
    agents = sim.world.agents
    assert held(sim) == [[newer], [older]]
    assert events_of(sim) == [("gave", 1, 2), ("gave", 2, 1)]
    assert agents[Needs]["hunger"] == pytest.approx([0.6, 0.4])
    assert agents[Benefactors]["ids"][:, 0].tolist() == [2, 1]
    assert sim.observations[:, -2:].tolist() == [[0.25, 0.25], [0.25, 0.25]]


def test_take_robs_and_angers_the_neighbour():
    sim = carriers("AA")
    item = equip(sim, 0)
    assert (possible(sim, 0), possible(sim, 1)) == (["EAT", "GIVE", "DROP"], ["GIVE", "TAKE"])
    assert sim.observations[:, -2:].tolist() == [[0.25, 0], [0, 0.25]]
    play(sim, "TAKE", "TAKE")
    assert (events_of(sim), held(sim)) == ([("took", 2, 1)], [[], [item]])
    assert sim.world.agents[Emotions]["anger"].tolist() == [1, 0]
    assert sim.world.agents[Action]["failed"].tolist() == [True, False]


@pytest.mark.parametrize("deed", ["GIVE", "HARVEST", "DROP", "TAKE"])
def test_full_hands_and_a_taken_cell_refuse_an_item(deed):
    sim = carriers("AA", inventory__capacity=1)
    before = [[equip(sim, 0)], [equip(sim, 1)]]
    sim.apply("add_food", x=0, y=0)
    assert possible(sim, 0) == ["EAT"]
    play(sim, deed, "NOOP")
    assert (events_of(sim), held(sim)) == ([], before)
    assert sim.world.agents[Action]["failed"].tolist() == [True, False]
    assert sim.world.agents[Needs]["hunger"].tolist() == [0.5, 0.5]


def test_of_two_drops_on_one_cell_one_succeeds():
    sim = carriers("AA")
    equip(sim, 0), equip(sim, 1)
    play(sim, "NOOP", "W")
    play(sim, "DROP", "DROP")
    assert sorted(map(len, held(sim))) == [0, 1]


def test_a_harvester_and_an_eater_win_an_item_equally_often():
    batch = terrarium.Batch(carriers("A*A").scenario, range(2000))
    for actions in (("E", "W"), ("HARVEST", "EAT")):
        batch.step(np.tile([batch.world.action_code(name) for name in actions], 2000))
    picked, eaten, lost = (
        len(batch.world.events.named(name)) for name in ("harvested", "ate", "lost_contest")
    )
    assert picked + eaten == lost == 2000
    assert 920 < picked < 1080


def test_what_the_dead_carried_returns_like_eaten_food():
    sim = carriers("AA", food__return_ticks=2)
    item = equip(sim, 0)
    with sim.edit() as world:
        world.agents[Needs][0] = (1, 0, 1, 0.001)
    play(sim, "NOOP", "NOOP")
    assert events_of(sim) == [("died", 1, 0), ("spoiled", 1, item)]
    play(sim, "NOOP")
    play(sim, "NOOP")
    assert events_of(sim) == [("food_returned", item, 0)]


def test_a_deleted_item_leaves_its_carrier():
    sim = carriers("A.")
    first, second = equip(sim, 0), equip(sim, 0)
    sim.apply("remove", entity=first)
    assert sim.world.agents[Inventory]["items"].tolist() == [[second, 0, 0, 0]]
    assert held(sim) == [[second]]


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), capacity=st.integers(1, 3), commons=st.booleans())
def test_food_is_conserved(seed, capacity, commons):
    """Each item is in one place: standing alone on a cell, in one pair of hands, or used up."""
    scenario = {
        "mods": ["inventory"] + ["commons"] * commons,
        "actions": ["N", "E", "S", "W", "MATE", *DEEDS],
        "world": {"size": [4, 4], "lakes": {"count": 0}},
        "food": {"count": 14, "return_ticks": 3},
        "agents": {"all": {"count": 12, "policy": "random"}},
        "needs": {"thirst_rate": 0.05, "thirst_damage": 0.1},
        "births": {"enabled": True, "max_population": 20},
        "inventory": {"capacity": capacity},
    }
    sim = terrarium.Simulation(scenario, seed=seed)
    world, used, moved = sim.world, set(), 0
    every_item = sorted(world.table("food").ids)
    for _ in range(80):
        sim.step()
        for name, subject, target in events_of(sim):
            moved += name in ("harvested", "took", "dropped")
            if name in ("ate", "spoiled"):
                assert target not in used
                used.add(target)
            elif name == "food_returned":
                used.remove(subject)
        food, hands = sim.state().tables["food"], world.agents.raw[Inventory]
        standing = food["Food"]["standing"]
        carried = hands["items"][hands["items"] > 0]
        assert sorted([*food["id"][standing], *carried, *used]) == every_item
        assert len(set(food["Position"][standing].tolist())) == standing.sum()
        assert (hands["count"] == np.count_nonzero(hands["items"], axis=1)).all()
    assert moved
