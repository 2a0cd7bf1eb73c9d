"""What the viewer knows and does, with no drawing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from viewer_driver import record

import terrarium
from helpers import drawn
from terrarium.replays.verify import verify
from terrarium.replays.viewer import biography, run
from terrarium.replays.viewer.biography import Biography
from terrarium.replays.viewer.camera import Camera, Lens, Rect
from terrarium.replays.viewer.mind import Mind
from terrarium.replays.viewer.player import Player
from terrarium.replays.viewer.run import Run
from terrarium.replays.viewer.whatif import WhatIf
from terrarium.replays.viewer.wording import obituary


def opened(path, **options):
    return Run(path.stem, terrarium.Replay.open(path), **options)


def life_of(source, agent, tick):
    life = Biography(source, agent)
    for _ in range(2):  # the second time it knows where the life ended
        life.read(tick, np.inf)
    return life


class EastOnly(terrarium.Policy):
    def act(self, percepts):
        return np.full(len(percepts.ids), 2)

    def action_values(self, percepts):
        return percepts.observations[:, :1] * np.arange(15)


moves = st.one_of(
    st.tuples(st.just("seek"), st.integers(-50, 350)),
    st.tuples(st.just("step"), st.sampled_from([-100, -1, 1, 100])),
    st.tuples(st.sampled_from(["play", "jump", "change_speed"]), st.sampled_from([-1, 1])),
    st.tuples(st.just("update"), st.floats(0, 0.3)),
)


@given(st.lists(moves, max_size=12))
def test_whatever_the_route_it_shows_the_replays_state(parched, route):
    player = Player([opened(parched)])
    for name, argument in route:
        getattr(player, name)(argument)
        moment = player.moment(player.active)
        assert 0 <= moment.time <= 300 and abs(moment.time - player.tick) < 1
    assert player.moment(player.active).state == terrarium.Replay.open(parched)[player.tick]


def test_night_is_left_out_at_speeds_that_would_make_it_flash(parched):
    player = Player([opened(parched)])
    for speed, playing, noon in ((200, True, False), (500, True, True), (500, False, False)):
        player.speed, player.playing = speed, playing
        assert player.moment(player.active).noon is noon


def test_things_glide_between_ticks_in_both_directions(tmp_path):
    player = Player([opened(record(drawn("A.....", policy=EastOnly()), tmp_path / "a.replay", 5))])
    player.speed = 10
    for direction, seconds, east in ((1, 0.125, 1.75), (1, 0.1, 2.75), (-1, 0.15, 1.25)):
        player.playing, player.direction = True, direction
        player.update(seconds)
        assert player.moment(player.active).places("agent", np.array([0]))[0].tolist() == [
            east,
            0.5,
        ]


@pytest.mark.parametrize("bins", [4096, 7])
def test_jumps_visit_every_death_and_counts_are_exact(parched, monkeypatch, bins):
    monkeypatch.setattr(run, "MOST_BINS", bins)
    player = Player([opened(parched)])
    deaths = player.active.replay.events(kind="died")["tick"] + 1
    ticks, player.marks = sorted(set(deaths.tolist())), "died"
    assert len(ticks) > 3 and len(player.active.summary.ticks) <= bins
    for direction, expected in ((1, [*ticks, ticks[-1]]), (-1, [*ticks[-2::-1], ticks[0]])):
        for tick in expected:
            player.jump(direction)
            assert player.tick == tick
            assert player.active.count("died", tick) == (deaths <= tick).sum()


def test_a_death_is_explained(tmp_path):
    sim = drawn("A*#", needs__thirst_rate=0.1, needs__thirst_damage=0.25)
    (agent,) = sim.agent_ids.tolist()
    with terrarium.Recorder(sim, tmp_path / "a.replay"):
        for action in ["E", "EAT", "E", "N", "W"] + ["NOOP"] * 8:
            sim.step({agent: action})
        sim.run(400)
    # Thirst is 0 from tick 10, and the fourth loss of a quarter of its health shows at tick 13.
    life = life_of(opened(tmp_path / "a.replay"), agent, 400)
    assert not life.has_died(12) and life.has_died(13)
    assert obituary(life) == [
        ("Last meal 11 ticks before", 2),
        ("It never drank", None),
        ("Thirst hit zero 3 ticks before", 10),
        ("2 of its last 4 moves failed", 4),
    ]
    assert life.recent(400)[0]["place"][:6, 0].tolist() == [0, 1, 1, 1, 1, 0]


def test_both_parents_know_their_child_and_the_child_its_birth(tmp_path):
    sim = drawn("AA", policy="external", births__enabled=True)
    first, second = sim.agent_ids.tolist()
    with terrarium.Recorder(sim, tmp_path / "a.replay"):
        for tick in range(300):
            sim.step(
                dict.fromkeys(sim.agent_ids.tolist(), "NOOP") | {first: "MATE"}
                if tick == 270
                else [11] * sim.alive
            )
    child, source = int(sim.agent_ids[-1]), opened(tmp_path / "a.replay")
    assert life_of(source, first, 0).children == life_of(source, second, 0).children == {child: 271}
    assert life_of(source, child, 0).born == 271
    assert life_of(source, child + 1, 0).born is None


def test_a_long_life_is_held_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(biography, "MOST_SAMPLES", 100)
    sim = drawn("A.", needs__thirst_rate=0, needs__hunger_rate=0.0005)
    life = life_of(opened(record(sim, tmp_path / "a.replay", 1500)), int(sim.agent_ids[0]), 0)
    assert life.samples["tick"].tolist() == list(range(0, 1501, 16))
    assert life.samples["needs"][:, 0] == pytest.approx(1 - 0.0005 * life.samples["tick"])


def test_what_it_saw_is_what_the_simulation_showed_it(tmp_path):
    sim = drawn("A..*~", policy=EastOnly())
    with terrarium.Recorder(sim, tmp_path / "a.replay"):
        sim.run(2)
        seen = sim.observations[0]
        sim.run(2)
    without = Mind().read(opened(tmp_path / "a.replay"), 2, 0)
    assert (np.concatenate(list(without.blocks.values())) == seen).all()
    assert (without.policy, without.values) == ("", None)
    given = Mind().read(opened(tmp_path / "a.replay", policy=EastOnly()), 2, 0)
    assert given.values == pytest.approx(0.998 * np.arange(15))


def test_a_branch_with_no_change_repeats_the_original(parched, tmp_path):
    player = Player([opened(parched)])
    player.seek(250)
    WhatIf(player, tmp_path).branch()
    player.seek(300)
    while player.update(0) and (player.goal or player.comparison.searching):
        pass
    assert (player.tick, player.active.last, player.comparison.tick) == (300, 300, None)


def test_an_edit_at_the_very_end_is_saved_with_the_tick_that_follows(parched, tmp_path):
    player = Player([opened(parched)])
    whatif = WhatIf(player, tmp_path, tmp_path / "out" / "b.replay")
    player.seek(300)
    whatif.add_agent(player.active.state(0).agents["Position"][0].tolist())
    (path,) = whatif.save()
    branch = terrarium.Replay.open(path)
    verify(branch)
    assert branch.ticks == 301 and len(branch.events(300, kind="born")) == 1


def test_a_branch_of_a_live_run_takes_the_policy_of_its_tick(tmp_path):
    recorder = terrarium.Recorder(drawn("A....", policy="greedy"), tmp_path / "live.replay")
    player = Player([Run("live", recorder, policy="greedy")])
    whatif, original = WhatIf(player, tmp_path), player.active
    for _ in range(4):
        player.step(1)
    whatif.set_policy("random")
    for _ in range(4):
        player.step(1)
    for tick, name in ((2, "greedy"), (6, "random")):
        player.activate(original)
        player.seek(tick)
        assert original.policy_names(tick) == whatif.branch().policy_names(tick) == [name]


def test_a_mod_that_fails_stops_the_run_and_leaves_its_past(tmp_path):
    def setup(mod):
        mod.add_system(lambda world: 1 / (3 - int(world.tick[0])), name="countdown")

    player = Player([Run("live", terrarium.Recorder(drawn("A.", mods=[setup]), tmp_path / "a"))])
    with pytest.raises(terrarium.ModError, match="ZeroDivisionError"):
        for _ in range(10):
            player.step(1)
    player.seek(10)
    assert (player.tick, player.span) == (3, (0, 3))
    assert player.moment(player.active).state == player.active.replay[3]


@given(
    st.booleans(),
    st.floats(-7, 7),
    st.tuples(st.integers(1, 4096), st.integers(1, 4096)),
    st.tuples(st.floats(0, 1), st.floats(0, 1)),
)
def test_a_place_is_found_again_under_its_point_of_the_screen(three_d, turn, size, share):
    camera, rect, place = Camera(three_d), Rect(20, 50, 900, 500), np.multiply(size, share)
    ((x, y),), _ = Lens(camera, rect, size).project(np.array([[*place, 0]]))
    assert rect.holds(x, y)  # the whole map fits
    camera.orbit(turn, 0)
    lens = Lens(camera, rect, size)
    ((x, y),), (scale,) = lens.project(np.array([[*place, 0]]))
    assert scale == 0 or lens.unproject(x, y) == pytest.approx(place, abs=1e-5)
