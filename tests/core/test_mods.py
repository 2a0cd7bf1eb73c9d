import random
import textwrap
from dataclasses import dataclass

import esper
import numpy as np
import pytest

import terrarium
from helpers import EXAMPLES, drawn, events_of
from terrarium import ModError, Needs, Position, Scenario, TerrariumError
from terrarium.engine.mod_source import built_in_mods
from terrarium.scenarios.conformance import BrokenPromise, check_conformance
from terrarium.scenarios.documents import bundled_names
from terrarium.scenarios.scenario import MODS_PACKAGE

MODS = EXAMPLES / "mods"
NOOP = 11


def system_mod(system, **place):
    def setup(mod):
        mod.add_system(system() if isinstance(system, type) else system, **place)

    return setup


def causes(sim):
    return [sim.world.blueprint.causes[int(e["value"])] for e in sim.world.events.named("died")]


@pytest.mark.parametrize("source", [*bundled_names(), *sorted(MODS.glob("*.toml"))], ids=str)
def test_shipped_scenarios_keep_every_promise(source):
    ticks_done = []
    check_conformance(Scenario.load(source), 40, progress=ticks_done.append)
    assert ticks_done[-1] == 40


def test_the_built_in_mods_load_together():
    names = built_in_mods(MODS_PACKAGE).keys() - {"births"}
    scenario = Scenario.load("survival", mods=sorted(names), overrides={"births.enabled": True})
    assert {mod.name for mod in scenario.mods} == names


def test_seasons_alternate_in_under_thirty_lines():
    assert len((MODS / "seasons.py").read_text("utf-8").splitlines()) < 30
    sim = drawn("A", mods=[MODS / "seasons.py"], seasons={"length": 2, "harshness": 0.01})
    for _ in range(3):
        sim.step([NOOP])
    assert sim.observations[0, :2] == pytest.approx([1 - 0.003 - 0.01, 1 - 0.0045 - 0.02])


def test_disease_spreads_to_the_adjacent_is_observed_and_kills():
    disease = {"first_cases": 1, "contagion": 1, "damage": 0.6}
    sim = drawn("AA.A", mods=[MODS / "disease.py"], disease=disease)
    for expected in ([1, 0, 0], [1, 1, 0]):
        sim.step([NOOP] * 3)
        assert sim.observations[:, 161].tolist() == expected
    sim.step([NOOP] * 3)
    assert causes(sim) == ["fever"]


def test_fire_spreads_blocks_the_way_and_leaves_rough_ground():
    sim = drawn("A^...~.", mods=[MODS / "fire.py"], fire={"lightning": 0, "spread": 1})
    sim.step({1: "E"})
    with sim.edit() as world:
        world.layer("fire")[0, 0, 3] = 2
    sim.step([NOOP])
    assert sim.state().layers["fire"].tolist() == [[0, 0, 40, 1, 40, 0, 0]]
    assert sim.observations[0, [54 + 13, 125 + 2]].tolist() == [1, 0]
    for _ in range(40):
        sim.step({1: "E"})
        assert sim.state().agents["Position"].tolist() == [(1, 0)]
    sim.step({1: "E"})
    assert sim.state().agents["Needs"]["energy"].tolist() == [1 - 0.004 - 0.004]


def test_shelters_are_built_once_per_cell_and_improve_rest():
    sim = drawn("AA", mods=[MODS / "shelters.py"], needs__start={"energy": 0.5})
    sim.step({1: "NOOP", 2: "W"})
    assert sim.action_masks[:, 15].all() and sim.observations.shape == (2, 163)
    sim.step({1: "BUILD", 2: "BUILD"})
    assert sim.state().tables["shelter"]["Position"].tolist() == [(0, 0)]
    assert sorted(sim.state().agents["Action"]["failed"]) == [False, True]
    assert not sim.action_masks[:, 15].any()
    before = sim.state().agents["Needs"]["energy"]
    sim.step({1: "REST", 2: "REST"})
    assert sim.state().agents["Needs"]["energy"] - before == pytest.approx([0.12, 0.12])


def test_food_and_founders_avoid_what_a_mod_blocks():
    def setup(mod):
        mod.add_layer("ice", bool, blocks=True)

        def freeze(world, worlds):
            world.layer("ice")[worlds, :, 1:] = True

        mod.on_map(freeze)

    overrides = {"world.lakes.count": 0, "food.return_ticks": 0}
    sim = terrarium.Simulation(mods=[setup], overrides=overrides)
    sim.step([8] * 30)
    assert len(sim.world.events.named("food_returned")) > 20
    assert not any(sim.state().tables[kind]["Position"]["x"].any() for kind in ("agent", "food"))


def test_a_column_kept_from_an_earlier_tick_is_still_noticed():
    sim = drawn("A.*")
    terrain, food = sim.world.layer("terrain"), sim.world.table("food")[Position]
    sim.step([NOOP])
    terrain[0, 0, 1], food["x"] = terrarium.Terrain.WALL, 0
    sim.step({1: "E"})
    sim.step({1: "EAT"})
    assert events_of(sim) == [("ate", 1, 2)]


def test_systems_can_be_replaced_removed_and_placed():
    def setup(mod):
        mod.remove_system("physiology")
        mod.replace_system("movement", lambda world: None)
        mod.add_system(lambda world: None, name="first", after="policy")
        mod.add_reward("rent", lambda world: world.agents.ids * 2.0)

    sim = drawn("A.", mods=[setup])
    sim.step({1: "E"})
    assert [system.name for system in sim.world.blueprint.systems][1:3] == ["policy", "first"]
    assert sim.state().agents["Needs"].tolist() == [(1, 1, 1, 1)]
    assert sim.state().agents["Reward"]["own"].tolist() == [2]


def test_unexplained_loss_of_health_is_blamed_on_no_built_in_cause():
    def lightning(world):
        world.agents[Needs]["health"] -= 5

    sim = drawn("A", mods=[system_mod(lightning)], needs__start={"thirst": 0})
    sim.step()
    assert causes(sim) == ["other"]


def test_an_exception_names_the_mod_system_tick_and_seed_and_spares_the_replay(tmp_path):
    source = """
        def frostbite(world):
            return 1 / (3 - int(world.tick[0]))

        def setup(mod):
            mod.add_system(frostbite)
    """
    (tmp_path / "frost.py").write_text(textwrap.dedent(source))
    sim = terrarium.Simulation(seed=7, mods=[tmp_path / "frost.py"])
    with pytest.raises(ModError) as caught, sim.record(tmp_path / "a.replay"):
        sim.run()
    assert str(caught.value).splitlines()[:3] == [
        "Mod 'frost' failed in system 'frostbite' at tick 3, seed 7:",
        f'  File "{(tmp_path / "frost.py").resolve()}", line 3, in frostbite',
        "    return 1 / (3 - int(world.tick[0]))",
    ]
    assert terrarium.Replay.open(tmp_path / "a.replay")[3].tick == 3


@dataclass
class Named:
    name: str = ""


def wander_off(world):
    world.agents[Position]["x"] += 1000


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (system_mod(wander_off), r"'wander_off' at tick 0.*\n.*Position.x = 1000"),
        (system_mod(wander_off, after="fisiology"), "Did you mean 'physiology'"),
        (system_mod(wander_off, before="perception"), "must change no state"),
        (lambda mod: mod.add_component(Named), "Named.name has the type str"),
        (lambda mod: mod.add_action("EAT"), "'EAT' is taken"),
        (lambda mod: mod.add_observation("x", 2, lambda world: [1, 2]), r"shape \(1, 2\)"),
        (lambda mod: mod.add_reward("x", lambda world: [1, 2]), "failed in reward 'x'"),
    ],
)
def test_a_mods_mistake_is_explained(setup, message):
    with pytest.raises(ModError, match=message):
        drawn("A", mods=[setup]).step()


def test_an_installed_mod_runs_only_when_named(tmp_path, monkeypatch):
    (tmp_path / "windy.py").write_text("def setup(mod):\n    mod.add_layer('wind')\n")
    (tmp_path / "windy-1.dist-info").mkdir()
    (tmp_path / "windy-1.dist-info" / "METADATA").write_text("Name: windy\nVersion: 1\n")
    (tmp_path / "windy-1.dist-info" / "entry_points.txt").write_text(
        "[terrarium.mods]\nwind = windy\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert "wind" not in Scenario.load("survival").blueprint.layers
    assert "wind" in Scenario.load("survival", mods=["wind"]).blueprint.layers


class Gambler(esper.Processor):
    def process(self, world):
        for _, needs in esper.get_component(Needs):
            if world.tick >= 4:
                needs.energy = random.random()


class Hoarder(terrarium.System):
    calls = 0

    def process(self, world):
        self.calls += 1
        world.agents[Needs]["thirst"] -= 0.01 * (self.calls > 30)


def self_centred(world):
    world.agents[Needs]["hunger"] -= 0.001 * (world.tick[0] % 2)


def meddler(world):
    world.agents[Needs]["health"] *= 0.99


def careless(world):
    world.agents[Needs]["energy"] = np.nan


@pytest.mark.parametrize(
    ("setup", "check", "tick", "system", "column"),
    [
        (system_mod(Gambler), "deterministic", 4, "gambler", "agent.Needs.energy"),
        (system_mod(Hoarder), "survives snapshot and restore", 30, "hoarder", "agent.Needs.thirst"),
        (
            system_mod(self_centred),
            "the same alone and in a batch",
            0,
            "self_centred",
            "agent.Needs.hunger",
        ),
        (
            system_mod(meddler, after="perception", observes=True),
            "observing changes nothing",
            0,
            "meddler",
            "agent.Needs.health",
        ),
        (system_mod(careless), "writes only numbers", 0, "careless", "agent.Needs.energy"),
    ],
)
def test_check_names_the_first_tick_system_and_column(setup, check, tick, system, column):
    with pytest.raises(BrokenPromise) as caught:
        check_conformance(Scenario.load("survival", mods=[setup]), 50)
    details = caught.value.details
    assert (details["check"], details["tick"], details["column"]) == (check, tick, column)
    assert repr(system) in details["system"]


class Counter(terrarium.Policy):
    """Steps east on every third tick of its life."""

    memory_size = 1

    def act(self, percepts):
        percepts.memory += 1
        return np.where(percepts.memory[:, 0] % 3 == 0, 2, NOOP)


def test_a_policys_memory_starts_empty_and_is_kept_in_snapshots():
    sim = drawn("A...\n....", policy=Counter())
    sim.run(2)
    sim.apply("add_agent", x=0, y=0)
    snapshot = sim.snapshot()
    for _ in range(2):
        sim.run(2)
        assert sim.state().agents["Position"]["x"].tolist() == [1, 0]
        sim.restore(snapshot)


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        ("add_agent", {"x": 1, "y": 0}, "not a passable cell"),
        ("add_agent", {"x": 2**70, "y": 0}, "not a passable cell"),
        ("add_food", {"x": "1", "y": 0}, "valid integer"),
        ("remove", {"entity": 99}, "no entity with the id 99"),
        ("change", {"key": "effects.eat", "value": 2}, "at most 1"),
        ("change", {"key": "world.day", "value": 2}, "fixed once a run has started"),
        ("patch", {"arrays": {"agent.id": b"\0" * 8}, "events": b""}, "does not fit"),
        ("ad_food", {}, "Did you mean 'add_food'"),
    ],
)
def test_a_wrong_command_is_refused_and_changes_nothing(command, arguments, message):
    sim = drawn("A#")
    before = sim.state()
    with pytest.raises(TerrariumError, match=message):
        sim.apply(command, **arguments)
    assert sim.state() == before and not sim.pending_commands


@pytest.mark.parametrize(
    ("component", "field", "value"),
    [("Position", "x", -5), ("Action", "code", 99), ("Team", "group", 1), ("id", ..., 0)],
)
def test_a_snapshot_that_would_take_a_kernel_out_of_bounds_is_refused(component, field, value):
    sim = drawn("AA")
    before, damaged = sim.state(), sim.snapshot()
    damaged.agents[component][field] = value
    with pytest.raises(TerrariumError):
        sim.restore(damaged)
    assert sim.state() == before
