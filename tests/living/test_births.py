import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import terrarium
from helpers import drawn, events_of
from terrarium import Action, Emotions, Genome, Needs, Parents, Position, Team
from terrarium.systems.mods.births import Lineage


def couple(text="AB", groups="AB", **settings):
    still = {"needs__hunger_rate": 0, "needs__thirst_rate": 0}
    return drawn(text, groups, births__enabled=True, **still | settings)


def play(sim, actions):
    sim.step({int(agent): actions.get(agent, "NOOP") for agent in sim.agent_ids})


def can_mate(sim):
    return sim.action_masks[:, sim.world.action_code("MATE")].tolist()


def test_mate_is_masked_and_fails_with_births_off():
    sim = drawn("AB", "AB")
    assert can_mate(sim) == [False, False]
    play(sim, {1: "MATE"})
    assert sim.alive == 2
    assert sim.world.agents[Action]["failed"].tolist() == [True, False]
    assert "Lineage" not in sim.state().agents


def test_a_child_joins_the_chooser_on_its_cell():
    sim = couple(births__cost=0.3)
    play(sim, {2: "MATE"})
    agents = sim.world.agents
    assert events_of(sim) == [("mated", 2, 1), ("born", 3, 2)]
    assert agents[Position][2].tolist() == (1, 0)
    assert agents[Team][2].tolist() == (1, 1)
    assert agents[Parents][2].tolist() == (2, 1)
    assert agents[Needs]["energy"] == pytest.approx([1, 0.7, 1])
    assert agents[Emotions]["joy"].tolist() == [1, 1, 0]


def test_the_mask_and_the_affordance_need_a_neighbour_and_the_energy():
    sim = couple("AB.A", births__cost=0.3)
    with sim.edit() as world:
        world.agents[Needs]["energy"][2] = 0.29
    assert can_mate(sim) == [True, False, False]
    assert sim.observations[:, 137].tolist() == [1, 0, 0]
    play(sim, {2: "MATE", 3: "MATE"})
    assert sim.alive == 3
    assert sim.world.agents[Action]["failed"].tolist() == [False, True, True]


def test_two_who_choose_each_other_have_one_child_and_pay_one_dowry():
    sim = couple(births__dowry=0.2, births__cost=0.1, births__recovery=50)
    play(sim, {1: "MATE", 2: "MATE"})
    agents = sim.world.agents
    assert agents[Needs]["hunger"] == pytest.approx([0.8, 0.8, 0.4])
    assert agents[Needs]["energy"] == pytest.approx([0.9, 0.9, 1])
    assert not agents[Action]["failed"].any()


def test_a_hungry_partner_cannot_be_mated_with():
    sim = couple(births__min_hunger=0.7)
    with sim.edit() as world:
        world.agents[Needs]["hunger"] = [1, 0.69]
    assert can_mate(sim) == [False, False]
    play(sim, {1: "MATE"})
    assert sim.alive == 2


def test_a_partner_pays_only_the_dowries_it_has():
    sim = couple("ABA", births__dowry=0.4, needs__start__hunger=0.5)
    play(sim, {1: "MATE", 2: "MATE"})
    assert sorted(sim.world.agents[Needs]["hunger"]) == pytest.approx([0.1, 0.1, 0.5, 0.8])


@pytest.mark.parametrize(("wait", "absent"), [("recovery", 3), ("maturity", 1)])
def test_parents_recover_and_children_grow_up(wait, absent):
    sim = couple(**{f"births__{wait}": 3})
    play(sim, {1: "MATE"})
    sim.apply("remove", entity=absent)
    ready = []
    for _ in range(3):
        ready.append(can_mate(sim))
        play(sim, {})
    assert ready == [[False, False], [False, False], [True, True]]


def test_the_last_place_goes_to_either_couple_equally():
    scenario = couple("AA.AA", "A", births__max_population=5).scenario
    batch = terrarium.Batch(scenario, range(2000))
    batch.step(np.full(8000, batch.world.action_code("MATE")))
    assert (batch.world.agents.counts() == 5).all()
    assert 0.46 < np.mean(batch.world.events.named("born")["target"] <= 2) < 0.54
    assert not batch.observe().masks[:, batch.world.action_code("MATE")].any()


def test_no_child_is_born_to_a_parent_that_dies_in_the_tick():
    sim = couple()
    with sim.edit() as world:
        world.agents[Needs][1] = (1, 0, 1, 0.001)
    play(sim, {1: "MATE"})
    assert sim.agent_ids.tolist() == [1]


def test_lineage_follows_the_first_parent():
    sim = couple()
    play(sim, {2: "MATE"})
    sim.apply("remove", entity=2)
    play(sim, {3: "MATE"})
    sim.apply("add_agent", x=0, y=0)
    assert sim.world.agents[Lineage].tolist() == [(0, 0, 1), (0, 1, 2), (1, 2, 2), (2, 0, 5)]


def children_of(first, second, **settings):
    batch = terrarium.Batch(couple(**settings).scenario, range(500))
    agents = batch.world.agents
    agents[Genome]["genes"] = np.tile([[first], [second]], (500, 1))
    batch.step(np.tile([batch.world.action_code(name) for name in ("MATE", "NOOP")], 500))
    return agents[Genome]["genes"][agents.ids == 3]


def test_each_gene_comes_from_either_parent():
    genes = children_of(0.25, 0.75)
    assert set(genes.ravel()) == {0.25, 0.75}
    assert genes.mean(axis=0) == pytest.approx([0.5] * 8, abs=0.04)
    assert genes.mean(axis=1).std() == pytest.approx(0.25 / 8**0.5, rel=0.15)


def test_mutations_have_their_rate_and_size_and_no_direction():
    change = children_of(0.5, 0.5, births__mutation_rate=0.25, births__mutation_size=0.2) - 0.5
    assert np.mean(change != 0) == pytest.approx(0.25, abs=0.03)
    assert 0.19 < abs(change).max() <= 0.2
    assert change[change != 0].mean() == pytest.approx(0, abs=0.015)


def test_mutations_bounce_off_both_ends():
    genes = children_of(0.0, 1.0, births__mutation_rate=1, births__mutation_size=0.2)
    assert 0 < genes.min() < genes.max() < 1
    assert np.minimum(genes, 1 - genes).mean() == pytest.approx(0.1, abs=0.01)


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), limit=st.integers(12, 60), dowry=st.sampled_from([0.0, 0.2]))
def test_population_is_founders_plus_births_minus_deaths(seed, limit, dowry):
    overrides = {
        "world.size": [8, 8],
        "world.lakes.count": 0,
        "food.count": 10,
        "agents.settlers.count": 12,
        "births.dowry": dowry,
        "births.max_population": limit,
        "evolution.lifespan": 30,
        "evolution.frailty": 0.1,
        "births.maturity": 5,
        "births.recovery": 5,
        "births.min_hunger": 0.0,
    }
    scenario = terrarium.Scenario.load("evolution", overrides=overrides)
    batch = terrarium.Batch(scenario, range(seed, seed + 3))
    world, births, deaths = batch.world, np.zeros(3, int), np.zeros(3, int)
    for _ in range(100):
        batch.step()
        births += np.bincount(world.events.named("born")["world"], minlength=3)
        deaths += np.bincount(world.events.named("died")["world"], minlength=3)
        assert (world.agents.counts() == 12 + births - deaths).all()
        assert (world.agents.counts() <= limit).all()
    assert deaths.all()
    assert births.all() or limit == 12
