import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import terrarium
from helpers import drawn, events_of
from terrarium import Action, Position
from terrarium.systems.mods.signals import Signal


def talkers(text, groups="A", **settings):
    return drawn(text, groups, mods=["signals"], signals__vocabulary=3, **settings)


def play(sim, *actions):
    sim.step(dict(zip(sim.agent_ids.tolist(), actions, strict=True)))


def heard(sim):
    return sim.observations[:, sim.world.blueprint.layout()["signals"]]


def test_a_word_is_heard_by_others_in_range_for_one_tick():
    sim = talkers("A#..AA", signals__range=4, signals__voices=1)
    play(sim, "SAY_2", "NOOP", "NOOP")
    assert heard(sim).tolist() == [[0] * 6, [0, 0, 1, -1, 0, 1], [0] * 6]
    assert events_of(sim) == [("said", 1, 0)]
    assert sim.events["value"].tolist() == [2]
    assert sim.world.agents[Signal].tolist() == [(2, True), (-1, False), (-1, False)]
    play(sim, "NOOP", "NOOP", "NOOP")
    assert not heard(sim).any()


def test_unlocated_words_come_nearest_first_with_no_place():
    sim = talkers("A.AA", signals__located=False)
    play(sim, "SAY_0", "NOOP", "SAY_1")
    assert heard(sim)[1].tolist() == [0, 1, 0, 1, 0, 0]


def test_a_group_without_the_action_stays_silent():
    sim = talkers("AB", "AB", agents__A__actions=["NOOP"], agents__A__policy="random")
    play(sim, "SAY_0", "NOOP")
    assert not heard(sim).any()
    assert sim.world.agents[Action]["failed"].tolist() == [True, False]


def test_muting_silences_the_listener_and_not_the_speaker():
    sim = talkers("AA")
    play(sim, "SAY_1", "NOOP")
    assert heard(sim).any()
    sim.apply("change", key="signals.muted", value=True)
    play(sim, "SAY_1", "NOOP")
    assert not heard(sim).any()
    assert events_of(sim) == [("said", 1, 0)]


def test_shuffling_keeps_the_speaker_and_loses_the_word():
    sim = talkers("AAA", signals__shuffled=True, signals__voices=1, signals__range=2)
    counts = np.zeros(3)
    for _ in range(300):
        play(sim, "NOOP", "SAY_0", "NOOP")
        left, _, right = heard(sim)
        assert left[:3].tolist() == right[:3].tolist()
        assert left[3:].tolist() == [0.5, 0, 0.5]
        counts += left[:3]
    assert counts == pytest.approx([100] * 3, abs=25)


@settings(max_examples=12)
@given(seed=st.integers(0, 999), side=st.integers(2, 30), reach=st.floats(1.5, 8))
def test_hearing_agrees_with_brute_force(seed, side, reach):
    scenario = {
        "mods": ["signals"],
        "actions": ["N", "E", "SAY_0", "SAY_1"],
        "world": {"size": [side, side], "stack_agents": True, "lakes": {"count": 0}},
        "food": {"count": 0},
        "agents": {"all": {"count": 60, "policy": "random"}},
        "signals": {"vocabulary": 2, "range": reach},
    }
    sim = terrarium.Simulation(scenario, seed=seed)
    sim.run(3)
    cells, words = sim.world.agents[Position].tolist(), sim.world.agents[Signal]["word"]
    expected = np.zeros((60, 2, 5))
    for row, (x, y) in enumerate(cells):
        voices = sorted(
            (((u - x) ** 2 + (v - y) ** 2) ** 0.5, v - y, u - x, other)
            for other, (u, v) in enumerate(cells)
            if other != row and words[other] >= 0
        )
        for slot, (distance, dy, dx, other) in enumerate(voices[:2]):
            if distance <= reach:
                expected[row, slot, words[other]] = 1
                expected[row, slot, 2:] = np.array([dx, dy, distance]) / reach
    np.testing.assert_allclose(heard(sim), expected.reshape(60, 10), atol=1e-6)
