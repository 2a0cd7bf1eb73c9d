"""Plain esper code sees, and changes, the real world."""

import copy
import gc
from dataclasses import dataclass

import esper
import pytest

import terrarium
from helpers import drawn, events_of
from terrarium import Food, Needs, Position, TerrariumError, Water


@dataclass
class Marked:
    since: int = 0


def test_queries_give_every_entity_and_write_through():
    sim = drawn("A*~")
    with sim.entities():
        assert esper.get_component(Position) == [
            (1, Position(0, 0)),
            (2, Position(2, 0)),
            (3, Position(1, 0)),
        ]
        ((_, (position, needs)),) = esper.get_components(Position, Needs)
        assert isinstance(needs, Needs)
        needs.thirst, position.x = 0.25, 1
    assert sim.observations[0, 1] == 0.25 and sim.action_masks[0, 8:10].all()
    assert esper.current_world == "default" and not esper.get_component(Position)


def test_food_and_water_made_through_esper_are_real(tmp_path):
    sim = drawn("A..")
    with sim.record(tmp_path / "a.replay"):
        with sim.entities():
            food = esper.create_entity(Position(0, 0), Food())
            water = esper.create_entity(Position(1, 0), Water())
        assert sim.observations[0, [9, 22, 25]].tolist() == [1, 1 / 8, 1]
        sim.step({1: "EAT"})
        assert events_of(sim) == [("ate", 1, food)]
        sim.step({1: "DRINK"})
        assert events_of(sim) == [("drank", 1, 0)]
        sim.step({1: "E"})
        assert sim.state().agents["Position"].tolist() == [(0, 0)]
    replay = terrarium.Replay.open(tmp_path / "a.replay")
    assert [replay[tick].tables["water"]["id"].tolist() for tick in (0, 1)] == [[], [water]]
    terrarium.verify(replay)


def test_food_and_water_deleted_through_esper_are_gone(tmp_path):
    sim = drawn("A*~")
    sim.step({1: "E"})
    with sim.record(tmp_path / "a.replay"):
        with sim.entities():
            for kind in (Food, Water):
                esper.delete_entity(esper.get_component(kind)[0][0])
        assert not sim.observations[0, 6:38].any()
        for action in ("EAT", "DRINK", "E"):
            sim.step({1: action})
            assert events_of(sim) == []
    assert sim.state().agents["Position"].tolist() == [(2, 0)]
    tables = terrarium.Replay.open(tmp_path / "a.replay")[2].tables
    assert len(tables["food"]["id"]) == len(tables["water"]["id"]) == 0


def test_two_items_put_on_one_cell_are_eaten_one_at_a_time():
    sim = drawn("A")
    with sim.entities():
        items = [esper.create_entity(Position(0, 0), Food()) for _ in range(2)]
    for expected in ([("ate", 1, items[0])], [("ate", 1, items[1])], []):
        sim.step({1: "EAT"})
        assert events_of(sim) == expected


def test_agents_made_and_deleted_through_esper_are_born_and_die():
    sim = drawn("A.")
    with sim.entities():
        newcomer = esper.create_entity(Position(1, 0), Needs(hunger=0.5))
        esper.delete_entity(1)
    sim.step()
    assert events_of(sim) == [("died", 1, 0), ("born", newcomer, 0)]
    assert sim.state().agents["Needs"]["hunger"].tolist() == [0.499]


class Churn(esper.Processor):
    """Depends on the order of queries, and changes every sort of membership."""

    def process(self, world):
        for place, (entity, (position, needs)) in enumerate(esper.get_components(Position, Needs)):
            needs.energy = (place % 7 + 1) / 8
            roll = world.random(entity, "churn")
            if roll < 0.1:
                esper.add_component(entity, Marked(world.tick))
            elif roll < 0.2 and esper.has_component(entity, Marked):
                esper.remove_component(entity, Marked)
            elif roll < 0.21:
                esper.delete_entity(entity)
                esper.create_entity(Position(position.x, position.y), Needs(), Marked())
            elif roll < 0.22:
                esper.delete_entity(esper.create_entity(Position(0, 0), Food()), immediate=True)
        for place, (_, mark) in enumerate(esper.get_component(Marked)):
            mark.since += place


def churn(mod):
    mod.add_component(Marked, optional=True)
    mod.add_system(Churn())


def test_a_plain_processor_gives_the_same_in_a_copy_and_in_a_batch():
    small = {"world.size": [20, 20], "world.lakes.count": 0}
    sim = terrarium.Simulation(seed=2, mods=[churn], overrides=small)
    batch = terrarium.Batch(sim.scenario, [1, 2])
    sim.run(30)
    twin = copy.deepcopy(sim)
    sim.run(30)
    twin.run(30)
    for _ in range(60):
        batch.step()
    assert sim.state() == twin.state() == batch.world.view(1)
    assert 0 < sim.state().agents["Marked"]["present"].sum() < sim.alive


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: esper.add_component(1, Marked()), "Marked is not a declared component"),
        (lambda: esper.create_entity(Position(0, 0)), "agent or food or water"),
        (lambda: esper.remove_component(1, Needs), "Every agent has a Needs"),
        (lambda: esper.create_entity(Position(9, 0), Food()), r"Position.x = 9.*from 0 to 1"),
        (lambda: setattr(esper.component_for_entity(1, Position), "y", -1), "Position.y = -1"),
    ],
)
def test_a_mistaken_edit_is_explained_and_undone(mistake, message):
    sim = drawn("A.")
    before = sim.state()
    with pytest.raises(TerrariumError, match=message), sim.entities():
        esper.component_for_entity(1, Needs).hunger = 0.1
        mistake()
    assert sim.state() == before
    sim.step({1: "E"})
    with sim.entities():
        assert esper.get_component(Position) == [(1, Position(1, 0))]


def test_a_misspelt_field_is_an_error():
    with pytest.raises(AttributeError, match="no field 'hungr'"), drawn("A").entities():
        esper.component_for_entity(1, Needs).hungr = 0


def test_a_worlds_esper_context_goes_with_it():
    gc.collect()
    before, sim = esper.list_worlds(), drawn("A")
    with sim.entities():
        assert len(esper.list_worlds()) == len(before) + 1
    del sim
    gc.collect()
    assert esper.list_worlds() == before
