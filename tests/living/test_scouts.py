import numpy as np
import pytest

import terrarium
from helpers import drawn
from terrarium import Food, Position, Reward

CACHES = {"N": (2, 4), "W": (0, 2), "E": (4, 2), "S": (2, 0)}
# From the gatherer's start, a step south of the crossing.
ROUTES = {"N": "NNN", "W": "NWW", "E": "NEE", "S": "S"}


def stocked(sim):
    food = sim.state().tables["food"]
    (cell,) = food["Position"][food["Food"]["standing"]].tolist()
    return next(name for name in CACHES if CACHES[name] == cell)


def walk(sim, actions):
    for action in actions:
        sim.step({1: "SAY_0", 2: action})


def test_each_cache_is_as_likely_to_start_with_the_food():
    food = terrarium.Batch(terrarium.Scenario.load("scouts"), range(1000)).world.table("food")
    standing = food[Food]["standing"].reshape(1000, 4)
    assert (standing.sum(axis=1) == 1).all()
    assert standing.mean(axis=0) == pytest.approx([0.25] * 4, abs=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_a_meal_pays_both_and_moves_the_food(seed):
    sim = terrarium.Simulation("scouts", seed=seed, policy="external")
    cache = stocked(sim)
    walk(sim, [*ROUTES[cache], "EAT"])
    assert sim.world.agents[Reward].tolist() == [(0, 1), (0, 1)]
    assert stocked(sim) != cache


def test_searching_a_wrong_cache_moves_the_food_to_any_other():
    batch = terrarium.Batch(terrarium.Scenario.load("scouts"), range(2000), policy="external")
    food = batch.world.table("food")
    before = food[Food]["standing"].reshape(-1, 4).argmax(axis=1)
    batch.step(np.tile([batch.world.action_code(name) for name in ("SAY_0", "S")], 2000))
    after = food[Food]["standing"].reshape(-1, 4)
    assert food[Position][3].tolist() == CACHES["S"]
    assert after[before == 3, 3].all()
    assert after[before == 0].mean(axis=0) == pytest.approx([1 / 3] * 3 + [0], abs=0.07)


def test_the_word_is_all_that_tells_the_gatherer_where_the_food_is():
    sights = {}
    for seed in range(20):
        sim = terrarium.Simulation("scouts", seed=seed, policy="external")
        walk(sim, "N")
        sights[stocked(sim)] = sim.observations, sim.action_masks
    assert len({seen[0].tobytes() for seen, _ in sights.values()}) == 4
    assert len({seen[1].tobytes() + mask[1].tobytes() for seen, mask in sights.values()}) == 1


def test_the_shipped_team_needs_its_words():
    result = terrarium.evaluate("scouts", ["trained"], seeds=range(1, 21), controls=["shuffled"])
    trained, shuffled = result["policies"]["trained"], result["policies"]["trained (shuffled)"]
    assert trained["group_return"]["mean"] > 14
    assert shuffled["group_return"]["mean"] < trained["group_return"]["mean"] / 3
    assert trained["signal_information"]["mean"] > 1.4


def test_a_lone_cache_is_restocked_once_it_is_left():
    sim = drawn("A*", mods=["scouts"])
    standing = []
    for action in ("E", "EAT", "NOOP", "W"):
        sim.step({1: action})
        standing.append(bool(sim.state().tables["food"]["Food"]["standing"][0]))
    assert standing == [True, False, False, True]


def test_a_carried_item_is_not_restocked():
    sim = drawn("A*", mods=["scouts", "inventory"])
    for action in ("E", "HARVEST", "W", "NOOP"):
        sim.step({1: action})
    assert sim.state().agents["Inventory"]["count"].tolist() == [1]
    assert not sim.state().tables["food"]["Food"]["standing"].any()
