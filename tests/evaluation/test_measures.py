"""Each measure against values worked out by hand, or by a plain loop over a run's states."""

import dataclasses
import math
import statistics

import numpy as np
import pytest
from evaluation_tools import HARSH, Script, measured
from hypothesis import given
from hypothesis import strategies as st

import terrarium
from helpers import drawn
from terrarium import Reward, Scenario, TerrariumError
from terrarium.engine.jit import kernel
from terrarium.lab.evaluation.nearest import NONE_NEAR, arrange, make_buckets, nearest
from terrarium.lab.evaluation.recorded import measure_replay
from terrarium.lab.evaluation.trials import Trial, play


def test_a_short_walk_has_the_measures_counted_by_hand():
    sim = drawn("~A.*..\n#....B", "AB", ticks=6)
    # A drinks, bumps into the water, walks two cells and eats. B misses both presses, and retreats.
    run = measured(sim, "DRINK W E E EAT EAT", "EAT DRINK W E")
    a, b, both = run.teams["0"], run.teams["1"], run.values
    assert (a["eat_precision"], a["drink_precision"]) == ((1, 2), (1, 1))
    assert (both["eat_precision"], both["drink_precision"]) == ((1, 3), (1, 2))
    assert (a["sitting_at_water"], b["sitting_at_water"]) == (3 / 6, 0)
    assert (a["food_directed_movement"], b["food_directed_movement"]) == (2 / 3, 1 / 2)
    assert both["food_directed_movement"] == 3 / 5
    assert both["standing_food"] == 1 / 3  # after ticks 4, 5 and 6
    gaps = [4, 4, 4, 2, 2, 2]  # in x; they are always a row apart
    assert both["nearest_neighbour"] == pytest.approx(
        statistics.mean(math.hypot(x, 1) for x in gaps)
    )
    assert (both["action_E"], both["action_NOOP"], both["agent_steps"]) == (3, 2, 12)
    assert a["action_entropy"] == pytest.approx(2 * math.log2(6) / 6 + 2 * math.log2(3) / 3)
    assert both["travelled_to_food"] is None  # nobody is 100 ticks old


def test_a_lost_contest_is_a_press_that_did_not_land():
    assert measured(drawn("A*A", ticks=2), "E EAT", "W EAT").values["eat_precision"] == (1, 2)


@pytest.mark.parametrize(("wait", "cells"), [(97, 3), (98, 2)])
def test_travel_is_measured_from_exactly_100_ticks_before_the_meal(wait, cells):
    run = measured(drawn("A..*", ticks=110), "E E E" + " NOOP" * wait + " EAT")
    assert (run.values["travelled_to_food"], run.values["newly_appeared_food"]) == (cells, 0)


def test_an_extinct_world_runs_on_and_the_dying_keep_their_last_reward():
    needs = {"needs__thirst_rate": 1.0, "needs__hunger_rate": 0, "needs__start__health": 0.005}
    values = measured(drawn("A.*", ticks=5, **needs), "").values
    assert (values["survival"], values["deaths"], values["deaths_thirst"]) == (0, 1, 1)
    assert (values["agent_steps"], values["episode_ticks"], values["terminated"]) == (2, 5, (0, 1))
    assert values["own_return"] == pytest.approx(-1 - 2 * 0.005 - 10)
    assert values["nearest_neighbour"] is None


def test_group_return_is_what_a_member_gets_however_many_are_left():
    def scoring(mod):
        def score(world):
            world.agents[Reward]["group"] += world.agents[terrarium.Team]["id"] == 0
            world.agents[terrarium.Needs]["health"][world.agents.ids == 1] = 0

        mod.add_system(score)

    run = measured(drawn("AAB", "AB", ticks=3, mods=[scoring]), "")
    assert (run.teams["0"]["group_return"], run.teams["1"]["group_return"]) == (3, 0)
    assert (run.teams["0"]["survival"], run.teams["1"]["survival"]) == (0.5, 1)


def test_dealings_tell_kin_from_strangers_and_children_are_no_founders():
    births = {"births__enabled": True, "mods": ["inventory"]}
    # The child is born on the first agent's cell, so from then on it is that agent's nearest.
    run = measured(
        drawn("AA*", ticks=6, **births),
        "GIVE MATE GIVE ATTACK",
        "ATTACK NOOP E HARVEST W",
        "",  # the food has this id
        "NOOP NOOP NOOP NOOP E TAKE",
    )
    counts = {name: n for name, n in run.values.items() if name.endswith(("_kin", "_strangers"))}
    assert counts == {
        **{"gifts_to_strangers": 1, "attacks_to_strangers": 1, "thefts_to_strangers": 0},
        **{"gifts_to_kin": 1, "attacks_to_kin": 1, "thefts_to_kin": 1},
    }
    values = run.values
    assert (values["survival"], values["alive"], values["births"]) == (1, 3, 1)
    assert (values["lowest_population"], values["peak_population"]) == (2, 3)
    assert values["generation"] == pytest.approx(1 / 3)
    assert run.curves["population"].tolist() == [2, 2, 3, 3, 3, 3, 3]


def test_words_are_counted_by_situation():
    sim = drawn("..*..\n.A.A.", ticks=2, mods=["signals"])
    telling = measured(sim, "SAY_0 SAY_0", "SAY_3 SAY_3")
    table = telling.tables["words by food in sight"]
    assert (table["north-east"]["SAY_0"], table["north-west"]["SAY_3"]) == (2, 2)
    assert sum(sum(row.values()) for row in table.values()) == 4
    assert telling.values["signal_information"] == 1
    assert measured(sim, "SAY_0 SAY_3", "SAY_0 SAY_3").values["signal_information"] == 0
    far = measured(drawn("A........*", ticks=1, mods=["signals"]), "SAY_1")
    assert far.tables["words by food in sight"]["none"]["SAY_1"] == 1


def test_a_trait_is_the_mean_gene_of_the_living():
    sim = terrarium.Simulation("evolution", seed=3, overrides={"ticks": 500})
    sim.run()
    (run,) = play(Trial.of(sim.scenario), [3])
    assert run.values["births"] > 0
    assert run.values["trait_sight"] == pytest.approx(
        sim.state().agents["Genome"]["genes"][:, 0].mean()
    )
    assert run.curves["trait_sight"][-1] == pytest.approx(run.values["trait_sight"])


def _cells(state, kind):
    table = state.tables[kind]
    standing = table["Food"]["standing"] if kind == "food" else slice(None)
    return dict(zip(table["id"][standing], table["Position"][standing].tolist(), strict=True))


def test_the_measures_of_place_equal_a_plain_loop_over_the_states():
    sim = terrarium.Simulation("survival", seed=5, policy="greedy", overrides=HARSH)
    states, steps = [sim.state()], []
    sim.listeners.append(lambda step: steps.append((step.actions.copy(), step.events.copy())))
    while not sim.done:
        sim.step()
        states.append(sim.state())
    water = set(_cells(states[0], "water").values())
    at_water, nearer, gaps, travels, new = [], [], [], [], []
    for tick, (actions, events) in enumerate(steps):
        agents, food = _cells(states[tick], "agent"), _cells(states[tick], "food").values()
        died = {e["subject"]: (e["x"], e["y"]) for e in events[events["kind"] == 1]}
        after = _cells(states[tick + 1], "agent") | died
        for (id, (x, y)), action in zip(agents.items(), actions, strict=True):
            at_water.append(any((x + i, y + j) in water for i in (-1, 0, 1) for j in (-1, 0, 1)))
            if len(agents) > 1:
                gaps.append(
                    min(math.dist((x, y), at) for other, at in agents.items() if other != id)
                )
            if action < 8:
                old, now = (min(math.dist(at, item) for item in food) for at in ((x, y), after[id]))
                nearer.append(now < old)
        for meal in events[events["kind"] == 2] if tick >= 100 else ():
            then, where = states[tick - 100], (meal["x"], meal["y"])
            travels.append(math.dist(_cells(then, "agent")[meal["subject"]], where))
            new.append(_cells(then, "food").get(meal["target"]) != where)
    (run,) = play(Trial.of(sim.scenario, "greedy"), [5])
    assert 0 < sim.alive < 30 and len(travels) > 20 and 0 < sum(new) < len(new)
    expected = {
        "survival": sim.alive / 30,
        "sitting_at_water": np.mean(at_water),
        "food_directed_movement": np.mean(nearer),
        "nearest_neighbour": np.mean(gaps),
        "travelled_to_food": statistics.median(travels),
        "newly_appeared_food": np.mean(new),
        "standing_food": np.mean([len(_cells(state, "food")) / 60 for state in states[131:]]),
    }
    assert {name: run.values[name] for name in expected} == pytest.approx(expected)
    assert run.state_hash == sim.state_hash()


@kernel
def _nearest_others(out, buckets, cells, width, height):
    arrange(buckets, cells, 0, len(cells), width, height)
    for slot in range(len(cells)):
        row = buckets.rows[slot]
        out[row] = nearest(buckets, cells[row].x, cells[row].y, slot)


@given(st.integers(1, 8192), st.integers(1, 2048), st.integers(1, 700), st.integers(1, 8))
def test_the_nearest_search_equals_brute_force(width, height, count, clumping):
    places = np.random.default_rng(count).random((2, count)) ** clumping * [[width], [height]]
    cells = np.zeros(count, [("x", "i4"), ("y", "i4")])
    cells["x"], cells["y"] = x, y = places.astype(int)
    squared = (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2
    np.fill_diagonal(squared, NONE_NEAR)
    found = np.empty(count, np.int64)
    _nearest_others(found, make_buckets(count), cells, width, height)
    assert found.tolist() == squared.min(1).tolist()


CASES = {
    "survival": HARSH | {"births.enabled": True, "agents.settlers.policy": "random"},
    "predator-prey": {"ticks": 40},
    "scouts": {},
}


@pytest.mark.parametrize("name", CASES)
def test_a_world_measures_the_same_alone_in_a_batch_and_from_its_replay(name, tmp_path):
    scenario = Scenario.load(name, overrides=CASES[name])
    together = play(Trial.of(scenario), range(6))
    if name == "predator-prey":
        assert len({run.values["episode_ticks"] for run in together}) > 2
    for run in together[:3]:
        (alone,) = play(Trial.of(scenario, record=True), [run.seed])
        (tmp_path / "a.replay").write_bytes(alone.replay)
        alone.replay = b""
        assert repr(alone) == repr(run)
        with terrarium.Replay.open(tmp_path / "a.replay") as replay:
            recorded = measure_replay(replay)
        assert (recorded.values, recorded.teams, recorded.tables) == (
            run.values,
            run.teams,
            run.tables,
        )
        assert recorded.state_hash == run.state_hash


def test_a_replay_with_outside_changes_is_measured(tmp_path):
    sim = drawn("A..*", policy=Script("E E", "", "E"))
    with terrarium.Recorder(sim, tmp_path / "a.replay"):
        sim.step()
        sim.apply("add_agent", x=2, y=0)
        sim.apply("remove", entity=1)
        sim.run(2)
    with terrarium.Replay.open(tmp_path / "a.replay") as replay:
        values = measure_replay(replay).values
    assert (values["survival"], values["births"], values["deaths_removed"]) == (0, 1, 1)
    assert (values["agent_steps"], values["food_directed_movement"]) == (3, 1)


def test_mods_add_measures_as_functions_or_classes():
    class Easterly:
        def __init__(self, frame):
            self.steps = np.zeros(frame.worlds)

        def update(self, frame):
            gained = frame.acted["Position"]["x"] - frame.origins["x"]
            self.steps += np.bincount(frame.acted.world, gained, frame.worlds)

        def world_values(self, frame, world):
            return {"easterly": self.steps[world], "of_ticks": (self.steps[world], frame.tick)}

    def measuring(mod):
        mod.register("measure", "easterly", Easterly)
        mod.register("measure", "x", lambda state: state.agents["Position"]["x"].sum())
        mod.register("measure", "nothing", lambda state: math.nan)

    values = measured(drawn(".A..", ticks=4, mods=[measuring]), "E E E").values
    assert [values[name] for name in ("easterly", "of_ticks", "x", "nothing")] == [
        2,
        (2, 4),
        3,
        None,
    ]


@pytest.mark.parametrize(
    ("name", "measure", "message"),
    [
        ("survival", lambda state: 1, "'survival' is taken"),
        ("word", lambda state: "high", "must give a number"),
        ("three", 3, "a function or a class"),
        ("broken", lambda state: 1 / 0, "(?s)Mod 'faulty' failed in measure 'broken'.*ZeroDiv"),
    ],
)
def test_a_faulty_measure_is_named(name, measure, message):
    def faulty(mod):
        mod.register("measure", name, measure)

    with pytest.raises(TerrariumError, match=message):
        measured(drawn("A", ticks=1, mods=[faulty]), "")


def test_a_mod_that_cannot_play_past_an_ending_spoils_no_batch():
    def brief(mod):
        def stop(world):
            assert not world.clock["ending"].any()
            world.end(world.tick == world.seed, truncated=False)

        mod.add_system(stop)

    runs = play(Trial.of(Scenario.load("survival", mods=[brief])), [4, 0, 2])
    assert [(run.values["episode_ticks"], run.numbers()["terminated"]) for run in runs] == [
        (5, 1),
        (1, 1),
        (3, 1),
    ]


def test_a_curve_that_starts_late_keeps_its_ticks():
    class Late:
        def __init__(self, frame):
            pass

        def sample(self, frame):
            return {"late": frame.tick} if frame.tick >= 2 else {}

    found = terrarium.evaluate(
        policies="random",
        seeds=[1],
        controls=False,
        measures={"late": Late},
        overrides={"ticks": 4},
    )
    curve = found["curves"]["random"]["late"]
    assert curve["ticks"] == curve["mean"] == [2, 3, 4]


def test_a_mods_own_lineage_is_not_taken_for_that_of_births():
    @dataclasses.dataclass
    class Lineage:
        clan: int = 0

    scenario = Scenario.load(
        "survival", overrides={"ticks": 2}, mods=[lambda mod: mod.add_component(Lineage)]
    )
    (run,) = play(Trial.of(scenario), [1])
    assert run.values["agent_steps"] == 60 and "generation" not in run.values
