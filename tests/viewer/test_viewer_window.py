"""The real window, under Xvfb, worked by xdotool."""

import signal
import time

import numpy as np
import pytest
from viewer_driver import Window, at, is_color, record

import terrarium
from helpers import cli
from terrarium.replays.fork import fork
from terrarium.replays.verify import verify

AGENT, FOOD, DIFFERENCE = "#d55e00", "#2e8b57", "#e58fc0"
SHOWN = "layout.scenes[player.active].moment.state.hash()"


def on_timeline(window, tick):
    return window.ask(f"float(layout.timeline.x_of({tick})), layout.timeline.track.center[1]")


def stage_pixels(window):
    window.clear_the_view()
    x, y, width, height = map(int, window.ask("layout.stage"))
    return window.pixels()[y : y + height, x : x + width]


def wait_until(window, condition):
    deadline = time.monotonic() + 60
    while not window.ask(condition):
        assert time.monotonic() < deadline, condition


def cells_of(state):
    return dict(zip(state.agents["id"].tolist(), state.agents["Position"].tolist(), strict=True))


def test_every_way_to_a_tick_shows_the_same_state_and_pixels(display, parched):
    replay = terrarium.Replay.open(parched)
    with Window(display, parched, "--tick", 100) as window:
        opened = stage_pixels(window)
        assert window.ask(SHOWN) == replay[100].hash()
        window.keys("Right Right Left")
        assert window.ask(f"player.tick, {SHOWN}") == [101, replay[101].hash()]
        assert (stage_pixels(window) != opened).any()
        for route in (
            "Left",
            "Home shift+Right",
            "End shift+Left shift+Left",
            "End g 1 0 0 Return",
        ):
            window.keys(route)
            assert window.ask(f"player.tick, {SHOWN}") == [100, replay[100].hash()], route
            assert (stage_pixels(window) == opened).all(), route

        window.drag(on_timeline(window, 20), on_timeline(window, 250))
        assert window.ask(f"player.tick, {SHOWN}") == [250, replay[250].hash()]
        window.drag(on_timeline(window, 250), on_timeline(window, 100))
        assert (stage_pixels(window) == opened).all()

        window.keys("Up Up Up Up Up Down space")
        assert window.ask("player.speed") == 500
        wait_until(window, "not player.playing")
        assert window.ask(SHOWN) == replay[300].hash()
        window.press("reverse")
        wait_until(window, "not player.playing")
        assert window.ask(SHOWN) == replay[0].hash()
        window.keys("Down Down Down Down space")
        wait_until(window, "player.tick > 0")
        window.keys("space")
        assert window.ask("player.playing") is False
        assert window.ask("player.update(1), window.stale") == [False, False]  # it idles

        window.keys("q")
        assert window.finish() == (0, "")


def test_selecting_and_3d_show_the_same_agents_in_the_same_places(display, parched):
    replay = terrarium.Replay.open(parched)
    cells = cells_of(replay[20])
    with Window(display, parched, "--tick", 20) as window:
        # From above, the 64 cells fill 96% of the stage's 550 points, about its middle (488, 323).
        flat, pixels = window.agents(), window.pixels()
        for agent, (x, y) in cells.items():
            assert flat[agent] == pytest.approx((488 + 8.25 * (x - 31.5), 323 - 8.25 * (y - 31.5)))
            assert is_color(at(pixels, flat[agent]), AGENT)
        chosen = next(a for a, cell in cells.items() if list(cells.values()).count(cell) == 1)
        window.click(*flat[chosen])
        assert window.ask("player.selected") == chosen

        window.keys("v")
        assert window.ask("player.camera.three_d, player.selected") == [True, chosen]
        for _ in range(2):
            raised, pixels = window.agents(), window.pixels()
            assert raised.keys() == cells.keys() and raised != flat
            under = window.ask(
                "[(int(s.moment.state.agents['id'][row]), s.cell_at(*foot))"
                " for s in layout.scenes.values() for row, foot in zip(*s.agents[:2])]"
            )
            assert {agent: tuple(cell) for agent, cell in under} == cells
            reds = [int(at(pixels, place)[0]) - at(pixels, place)[2] for place in raised.values()]
            assert np.mean(np.greater(reds, 150)) > 0.9  # a few stand behind others
            window.drag((400, 100), (470, 130))  # orbit
            assert window.agents() != raised

        window.keys("v Escape")
        window.click(*flat[chosen], button=4)  # the wheel zooms about the pointer
        assert window.ask("player.camera.zoom") == pytest.approx(1.2)
        assert window.agents()[chosen] == pytest.approx(flat[chosen], abs=0.4)
        window.drag((500, 300), (460, 330))
        assert window.agents()[chosen] == pytest.approx(np.add(flat[chosen], (-40, 30)), abs=0.4)

        death = replay.events(kind="died")[0]
        window.keys("0 m 3 n")  # mark only deaths, and go to the next
        assert window.ask("player.tick, player.selected") == [death["tick"] + 1, death["subject"]]
        rows = window.ask("[spot.name for spot in layout.widgets.hotspots]")
        assert f"Died at tick {death['tick'] + 1}: thirst" in rows

        window.keys("Escape")
        window.resize(800, 560)
        window.clear_the_view()
        assert window.ask("layout.canvas.bounds") == [0, 0, 800, 560]
        pixels = window.pixels()
        assert is_color(at(pixels, window.cell(death["x"], death["y"])), "#1d242b")  # the cross
        places = np.array(list(window.agents().values()))
        alone = places[(abs(places[:, None] - places).max(axis=2) < 8).sum(axis=1) == 1]
        assert len(alone) > 5 and all(is_color(at(pixels, place), AGENT) for place in alone)
        window.keys("h")
        assert (window.pixels() != pixels).mean() > 0.5


def test_a_what_if_is_a_branch_that_verifies(display, parched, tmp_path):
    original = terrarium.Replay.open(parched)
    (tmp_path / "parched-branch-20.replay").write_text("someone's earlier work")
    victim, (x, y) = next(iter(cells_of(original[20]).items()))
    with Window(display, parched, "--tick", 20, cwd=tmp_path) as window:
        window.keys("1")
        window.click(*window.cell(*original[20].tables["water"]["Position"][0]))
        assert "not a passable cell" in window.ask("player.notice.text")
        assert window.ask("len(player.runs)") == 1

        window.click(*window.cell(x, y))
        assert window.ask("[run.name for run in player.shown]") == ["parched", "parched-branch-20"]
        window.press("Remove")
        window.click(*window.agents()[victim])
        window.keys("Escape")
        window.clear_the_view()
        pixels = window.pixels()
        assert is_color(at(pixels, window.cell(x, y, "player.runs[0]")), AGENT)
        assert is_color(at(pixels, window.cell(x, y)), FOOD)

        window.keys("p")
        window.press("random")
        window.keys("shift+Right q")
        assert window.ask("player.tick, player.comparison.tick") == [120, 21]
        shown = window.ask(SHOWN)
        window.press("Save and quit")
        assert window.finish() == (0, "Saved parched-branch-20-2.replay\n")

    assert (tmp_path / "parched-branch-20.replay").read_text() == "someone's earlier work"
    branch = terrarium.Replay.open(tmp_path / "parched-branch-20-2.replay")
    verify(branch)
    assert (branch.complete, branch[20], branch[120].hash()) == (True, original[20], shown)
    assert victim not in branch[21].agents["id"] and len(branch[21].tables["food"]["id"]) == 61
    assert branch.policies_at(20)["settlers"]["name"] == "random"


def test_two_replays_share_a_timeline_that_marks_their_first_difference(display, parched, tmp_path):
    original = terrarium.Replay.open(parched)
    with fork(original, 40, tmp_path / "other.replay") as recorder:
        recorder.sim.run(20)
        added = recorder.sim.apply("add_agent")
        recorder.sim.run(40)
    with Window(display, parched, recorder.path, "--tick", 10) as window:
        left, right = np.hsplit(stage_pixels(window)[30:], 2)
        assert abs(left.astype(int) - right)[:, 2:-2].max() <= 2
        assert is_color(at(window.pixels(), np.round(on_timeline(window, 61))), DIFFERENCE)
        window.keys("d")
        assert window.ask("player.tick") == 61
        assert window.agents("player.runs[1]").keys() - window.agents().keys() == {added}
        window.click(*window.agents("player.runs[1]")[added])
        assert window.ask("player.active.name, player.selected") == ["other", added]
        window.keys("End")
        assert window.ask("[s.moment.state.tick for s in layout.scenes.values()]") == [300, 100]


def test_a_live_run_can_be_driven_scrubbed_and_saved(display, tmp_path):
    field = '[world]\nmap = """\n.....\n..*..\nA....\n"""\n[agents.a]\nsymbol = "A"\n'
    (tmp_path / "field.toml").write_text(field)
    with Window(display, "field.toml", "--tick", 0, "-o", "driven.replay", cwd=tmp_path) as window:
        (agent, place), *_ = window.agents().items()
        window.click(*place)
        window.keys("t Right Prior")  # east, then north-east
        window.press("1 EAT")
        assert window.ask("player.tick") == 3
        window.keys("Escape shift+Right Home Right")
        assert window.ask("player.tick, player.active.last, player.driving") == [1, 103, False]
        assert window.agents()[agent][0] == pytest.approx(window.cell(1, 0)[0])
        window.keys("q")
        assert window.finish() == (0, "Saved driven.replay\n")
    replay = terrarium.Replay.open(tmp_path / "driven.replay")
    verify(replay)
    assert replay.history(agent, 0, 4)["Position"].tolist() == [(0, 0), (1, 0), (2, 1), (2, 1)]
    assert replay.events(0, 3, kind="ate")["tick"].tolist() == [2]


def test_a_squeezed_window_works_and_ctrl_c_saves_its_edits(display, parched, tmp_path):
    with Window(display, parched, "--tick", 5, "--3d", "--follow", 1, cwd=tmp_path) as window:
        window.resize(200, 120)
        window.keys("t Up")
        assert window.ask("player.tick, player.active.unsaved") == [6, True]
        window.process.send_signal(signal.SIGINT)
        assert window.finish() == (130, "Saved parched-branch-5.replay\n")
    assert verify(terrarium.Replay.open(tmp_path / "parched-branch-5.replay")).ticks == 6


@pytest.mark.parametrize("name", ["", ":4071"])
def test_with_no_display_it_says_what_to_do_instead(parched, name):
    message = cli("view", parched, env={"DISPLAY": name}, ok=False).stderr
    assert message.count("\n") == 1 and "no display" in message and "terrarium render" in message


def test_with_no_gl_it_says_what_to_install(display, parched, tmp_path):
    broken = {"LIBGL_DRIVERS_PATH": str(tmp_path), "MESA_LOADER_DRIVER_OVERRIDE": "none"}
    broken |= {"__EGL_VENDOR_LIBRARY_FILENAMES": "none", "MESA_GL_VERSION_OVERRIDE": "2.1"}
    for command, name in ((["view"], display), (["render", "-o", tmp_path / "a.png"], "")):
        message = cli(*command, parched, env=broken | {"DISPLAY": name}, ok=False).stderr
        assert "needs OpenGL 3.3" in message and "apt-get install libegl1" in message
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_replay_is_refused_before_the_window_opens(tmp_path):
    path = record(terrarium.Simulation("survival"), tmp_path / "a.replay", 200)
    data = bytearray(path.read_bytes())
    data[-len(data) // 4] ^= 1
    path.write_bytes(data)
    message = cli("view", path, ok=False).stderr
    assert message.count("\n") == 1 and "damaged" in message and "record it again" in message
