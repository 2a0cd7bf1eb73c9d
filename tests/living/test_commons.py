import numpy as np
import pytest

import terrarium
from helpers import drawn
from terrarium import Food, Needs, Position


def regrown_share(text, eaten, **settings):
    """Of 2,000 worlds, the share in which each of the `eaten` items is back after a tick."""
    scenario = drawn(text, mods=["commons"], **settings).scenario
    batch = terrarium.Batch(scenario, range(2000))
    food = batch.world.table("food")
    places = food[Position].copy()
    standing = food[Food]["standing"].reshape(2000, -1)
    standing[:, eaten] = False
    batch.step(np.full(2000, batch.world.action_code("NOOP")))
    assert (food[Position] == places).all()
    return standing[:, eaten].mean(axis=0)


def test_regrowth_is_proportional_to_the_stock_within_reach():
    shares = regrown_share("****.*..*A", [1, 4, 5], commons__regrowth=0.2, commons__radius=2)
    assert shares == pytest.approx([0.6, 0.2, 0], abs=0.03)


def test_an_item_does_not_seed_in_the_tick_in_which_it_regrew():
    assert regrown_share("***A", [1, 2], commons__regrowth=1, commons__radius=1).tolist() == [1, 0]


def test_eaten_food_lies_fallow_for_the_return_time():
    sim = drawn("A**", mods=["commons"], commons__regrowth=1, food__return_ticks=2)
    standing = []
    for action in ("E", "EAT", "NOOP", "NOOP"):
        sim.step({1: action})
        standing.append(bool(sim.world.table("food")[Food]["standing"][0]))
    assert standing == [True, False, False, True]


@pytest.mark.parametrize(("hunger", "eaters"), [(0.95, []), (0.8, [2]), (0.6, [2]), (0.4, [1, 2])])
def test_a_grazer_eats_only_under_its_appetite(hunger, eaters):
    appetites = {"agents__A__appetite": 0.5, "agents__B__appetite": 0.9}
    sim = drawn("A*B*", "AB", mods=["commons"], policy="grazer", **appetites)
    sim.step({1: "E", 2: "E"})
    with sim.edit() as world:
        world.agents[Needs]["hunger"] = hunger
    sim.step()
    assert sim.world.events.named("ate")["subject"].tolist() == eaters


def pasture(restrained, greedy):
    """Survivors per world, and meals per world and founder."""
    counts = {"agents.restrained.count": restrained, "agents.greedy.count": greedy}
    batch = terrarium.Batch(terrarium.Scenario.load("commons", overrides=counts), range(1, 4))
    meals = np.zeros((3, 21), int)
    for _ in range(batch.scenario.ticks):
        batch.step()
        ate = batch.world.events.named("ate")
        meals[ate["world"], ate["subject"]] += 1
    return batch.world.agents.counts().tolist(), meals[:, 1:]


def test_restraint_lasts_greed_collapses_and_a_lone_glutton_gains():
    assert pasture(20, 0)[0] == [20, 20, 20]
    assert pasture(0, 20)[0] == [0, 0, 0]
    meals = pasture(19, 1)[1]
    assert (meals[:, 19] > 3 * meals[:, :19].max(axis=1)).all()
