"""Pictures, films and the whole layout, drawn with no window."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, make_dataclass

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence
from typer.testing import CliRunner
from viewer_driver import is_color, record

import terrarium
import terrarium.cli.render
import terrarium.cli.view
from helpers import cli, drawn
from terrarium import Look, Position, TerrariumError
from terrarium.cli.common import app
from terrarium.replays.verify import verify
from terrarium.replays.viewer.controls import Controls
from terrarium.replays.viewer.graphics import hidden_context
from terrarium.replays.viewer.launch import start_run
from terrarium.replays.viewer.layout import Layout
from terrarium.replays.viewer.picture import Studio, picture
from terrarium.replays.viewer.player import Player
from terrarium.replays.viewer.run import Run
from terrarium.replays.viewer.whatif import WhatIf

pytestmark = pytest.mark.usefixtures("gl")

MAP = """
A.#*
.~.B
^...
....
"""
MEADOW, WALL = "#ccdab3", "#616770"


def drawing(sim, **options):
    """Of a 4 × 4 map, whose cells are then 96 pixels wide."""
    return picture(sim.state(), sim.scenario.blueprint.describe(), size=(400, 400), **options)


def cell(pixels, x, y, east=0, north=0):
    return pixels[400 - 8 - 96 * y - 48 - north, 8 + 96 * x + 48 + east]


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def frames_of(path):
    with Image.open(path) as image:
        return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]


def test_everything_is_drawn_on_its_cell_with_north_up():
    pixels = drawing(drawn(MAP, "AB"))
    assert pixels.shape == (400, 400, 3) and pixels.dtype == np.uint8
    for x, y, code in ((0, 3, "#d55e00"), (3, 2, "#0072b2"), (3, 3, "#2e8b57"), (2, 3, WALL)):
        assert is_color(cell(pixels, x, y), code), (x, y)
    assert is_color(cell(pixels, 0, 1, north=-25), "#beb999")  # rough
    red, green, blue = cell(pixels, 1, 2).tolist()
    assert blue > green > red
    # Teams differ in shape too: the circle reaches to its upper left, and the triangle does not.
    assert is_color(cell(pixels, 0, 3, -20, 20), "#d55e00")
    assert not is_color(cell(pixels, 3, 2, -20, 20), "#0072b2", within=60)


def test_eaten_food_and_changed_ground_are_redrawn():
    sim = drawn(MAP, "AB")
    drawing(sim)
    with sim.edit() as world:
        world.tables["food"][terrarium.Food]["standing"] = False
        world.layer("terrain")[0, 0, 3] = terrarium.Terrain.WALL
    pixels = drawing(sim)
    assert not is_color(cell(pixels, 3, 3), "#2e8b57", within=60)
    assert is_color(cell(pixels, 3, 0), WALL)


@dataclass
class Crown:
    worn: bool = False


def test_mods_are_drawn_from_the_replay_alone(tmp_path):
    def setup(mod):
        mod.add_kind("gem", Position, look=Look("#112233", "star"))
        mod.add_kind("plain", Position)
        mod.add_layer("fire", look=Look("#ff0000"))
        mod.add_layer("scent")
        mod.add_component(Crown, look=Look("#00ffff", when="worn"))
        mod.set_look("group.B", Look("#abcdef", "square"))

    sim = drawn("....\n....\n....\nA..B", "AB", mods=[setup])
    with sim.edit() as world:
        world.tables["gem"].spawn(0, Position(1, 1))
        world.tables["plain"].spawn(0, Position(2, 1))
        world.layer("fire")[0, 3, 0], world.layer("scent")[0, 3, 3] = 1, 40
        world.agents[Crown]["worn"][0] = True
    replay = terrarium.Replay.open(record(sim, tmp_path / "a.replay", 0))
    pixels = picture(replay[0], replay.schema, size=(400, 400))
    assert is_color(cell(pixels, 1, 1), "#112233") and is_color(cell(pixels, 3, 0), "#abcdef")
    assert is_color(cell(pixels, 0, 3), "#f2362d")  # three parts red to one of meadow
    assert is_color(cell(pixels, 1, 3), MEADOW)
    assert not is_color(cell(pixels, 2, 1), MEADOW, 20) and not is_color(
        cell(pixels, 3, 3), MEADOW, 20
    )
    ringed = np.nonzero((pixels == (0, 255, 255)).all(axis=2))
    assert np.mean(ringed, axis=1) == pytest.approx((343.5, 55.5), abs=0.5)


def test_agents_can_be_coloured_by_gene_or_lineage():
    sim = drawn("....\n....\n....\nAA.A", policy="external", births__enabled=True)
    with sim.edit() as world:
        world.agents[terrarium.Genome]["genes"][:, 2] = 0, 0.5, 1
    pixels = drawing(sim, color_by="gene2")
    for x, code in ((0, "#3b1f70"), (1, "#de4968"), (3, "#fcf0a0")):
        assert is_color(cell(pixels, x, 0), code)
    sim.step([14, 11, 11])  # MATE
    sim.step([11, 11, 11, 0])  # the child goes north
    pixels = drawing(sim, color_by="lineage")
    assert (cell(pixels, 0, 1) == cell(pixels, 0, 0)).all()
    assert (cell(pixels, 1, 0) != cell(pixels, 0, 0)).any()
    with pytest.raises(TerrariumError, match="Did you mean 'lineage'"):
        drawing(sim, color_by="linage")


def test_carried_food_is_a_ring_and_a_signal_is_a_bubble():
    sim = drawn("....\n....\n....\nA*..", mods=["inventory", "signals"], policy="external")
    (agent,), seen = sim.agent_ids.tolist(), []
    for action in ("E", "HARVEST", "SAY_1"):
        sim.step({agent: action})
        pixels = drawing(sim)
        ring = (pixels == (0xE6, 0x9F, 0)).all(axis=2).any()
        seen.append((ring, is_color(cell(pixels, 1, 0, 34, 36), "#ffffff")))
    assert seen == [(False, False), (True, False), (True, True)]


def test_a_family_can_be_clicked_through(tmp_path):
    sim = drawn("AA", policy="external", births__enabled=True)
    with terrarium.Recorder(sim, tmp_path / "a.replay"):
        sim.step([14, 11])  # MATE
    first, second, child = sim.agent_ids.tolist()
    player = Player([Run("a", terrarium.Replay.open(tmp_path / "a.replay"))])
    player.open_at(1, first)
    with hidden_context() as context:
        layout = Layout(Studio.of(context).canvas, Controls(player, WhatIf(player, tmp_path)))
        for relative in (child, second, child, first):
            player.life().read(1, np.inf)
            Studio.of(context).shoot((900, 720), layout.draw, smooth=False)
            chips = {spot.name: spot.rect for spot in layout.widgets.hotspots}
            layout.press(*chips[f"#{relative}"].center)
            assert player.selected == relative


def test_a_wall_stands_up_in_3d():
    flat, walled = (drawing(drawn(f"A...\n....\n..{c}.\n...."), three_d=True) for c in ".#")
    rows, columns = np.nonzero((flat != walled).any(axis=2))
    assert np.ptp(rows) > 0.9 * np.ptp(columns)  # a cell that lay flat would be 0.6 times as high


def test_night_is_darker_in_3d_only():
    sim, light = drawn(MAP, "AB", policy="external"), {}
    for time in ("noon", "sunset", "midnight"):
        sim.step([11, 11])
        light[time] = [drawing(sim, three_d=three_d, day=4).mean() for three_d in (False, True)]
    assert light["midnight"][0] == light["noon"][0]
    assert light["midnight"][1] < 0.6 * light["noon"][1]


def test_a_crowd_too_fine_to_have_shapes_is_still_drawn():
    crowd = {"world.size": [600, 600], "agents.settlers.count": 3000, "food.count": 0}
    sim = terrarium.Simulation("survival", overrides=crowd)
    pixels = drawing(sim).astype(int)
    x, y = (0.64 * (sim.state().agents["Position"][axis] + 0.5) + 8 for axis in "xy")
    under = pixels[(400 - y).astype(int), x.astype(int)]
    assert (under[:, 0] - under[:, 2] > 100).all() and (pixels[..., 2] > 150).mean() > 0.6


def test_any_thread_gets_the_same_picture():
    sim = drawn(MAP, "AB")
    here = drawing(sim)
    with ThreadPoolExecutor(1) as pool:
        assert (pool.submit(drawing, sim).result() == here).all()
    assert (drawing(sim) == here).all()


def test_render_needs_no_display_and_draws_what_picture_does(parched, tmp_path):
    path, replay = tmp_path / "a.png", terrarium.Replay.open(parched)
    cli("render", parched, "-o", path, "--tick", 20, "--no-caption", env={"DISPLAY": ":4071"})
    assert (frames_of(path)[0] == picture(replay[20], replay.schema)).all()


def test_a_cross_fades_where_an_agent_died(tmp_path):
    sim = drawn(
        "....\n....\n....\n.A..", policy="external", needs__thirst_rate=1, needs__thirst_damage=1
    )
    with terrarium.Recorder(sim, tmp_path / "a.replay"):
        for _ in range(81):
            sim.step([11] * sim.alive)
    options = "--size", "400x400", "--no-caption", "--ticks", "1-81", "--speed", 800
    command("render", tmp_path / "a.replay", "-o", tmp_path / "a.png", *options)
    shades = [cell(frames_of(tmp_path / f"a-{tick}.png")[0], 1, 0) for tick in ("01", "41", "81")]
    assert all(map(is_color, shades, ("#1d242b", "#757f6f", MEADOW)))


def test_a_gif_plays_the_range_at_the_speed_asked_for(parched, tmp_path):
    path, replay = tmp_path / "a.gif", terrarium.Replay.open(parched)
    options = "--ticks", "10-15", "--speed", 10, "--size", "320x320", "--no-caption"
    command("render", parched, "-o", path, *options)
    frames = frames_of(path)
    assert len(frames) == 11  # two for each tick
    with Image.open(path) as image:
        assert image.info["duration"] == 50
    errors = [
        abs(frames[4] - picture(replay[t], replay.schema, size=(320, 320)).astype(int)).mean()
        for t in (11, 12, 13)
    ]
    assert np.argmin(errors) == 1 and min(errors) < 3


def test_an_mp4_of_odd_size_follows_an_agent_in_3d(parched, tmp_path):
    options = "--ticks", "0-5", "--3d", "--orbit", 20, "--follow", 1, "--size", "321x201"
    command("render", parched, "-o", tmp_path / "a.MP4", *options)
    with av.open(str(tmp_path / "a.MP4")) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert [frame.shape for frame in frames] == [(202, 322, 3)] * 6
    assert abs(frames[0].astype(int) - frames[-1]).mean() > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o a.jpg", "must end in one of .png, .gif, .mp4"),
        ("-o a.png --tick 301", "no tick 301"),
        ("-o a.gif --ticks 9-3", "such as 100-400"),
        ("-o a.png --tick 1 --ticks 1-2", "not both"),
        ("-o a.png --size 640", "such as 1280x720"),
        ("-o a.png --size 99999x10", "from 16 to 4,096"),
        ("-o a.png --follow 9999", "No agent 9999"),
        ("-o a.gif --speed inf", "finite"),
        ("-o a.gif --speed 0.1", "write an .mp4"),
        ("-o taken.png", "add --force"),
    ],
)
def test_render_refuses_mistakes_and_writes_nothing(
    parched, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken.png").write_text("mine")
    with pytest.raises(TerrariumError, match=message):
        command("render", parched, *options.split())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("taken.png", "mine")]


def test_a_replay_of_one_cell_and_no_ticks_has_every_view(tmp_path):
    path = record(drawn("A"), tmp_path / "a.replay", 0)
    command("render", path, "-o", tmp_path / "a.gif", "--3d", "--size", "16x16")
    assert len(frames_of(tmp_path / "a.gif")) == 1
    player = Player([Run("a", terrarium.Replay.open(path))])
    controls = Controls(player, WhatIf(player, tmp_path))
    player.select(1)
    with hidden_context() as context:
        layout = Layout(Studio.of(context).canvas, controls)
        for key in " rnviiid":
            controls.press(key)
            player.update(0.1)
            Studio.of(context).shoot((760, 520), layout.draw, smooth=False)
            assert (player.tick, len(layout.scenes[player.active].agents.rows)) == (0, 1)


@pytest.mark.parametrize(
    ("name", "mods"), [("evolution", ["inventory", "signals"]), ("dungeon-escape", [])]
)
def test_any_keys_and_clicks_leave_runs_that_verify(tmp_path, monkeypatch, name, mods):
    monkeypatch.chdir(tmp_path)
    scenario = terrarium.Scenario.load(name, mods=mods, overrides={"ticks": 40})
    player = Player([start_run(scenario, 1, "random", tmp_path / "live")])
    controls, draws, size = Controls(player, WhatIf(player, tmp_path)), random.Random(1), (760, 520)
    with hidden_context() as context:
        studio = Studio.of(context)
        layout = Layout(studio.canvas, controls)
        keys = [key for key in controls.keys if key not in ("p", "q")] + ["enter"]
        for _ in range(120):
            studio.shoot(size, layout.draw, smooth=False)
            agents = layout.scenes[player.active].agents.bodies.tolist()
            spots = [spot.rect.center for spot in layout.widgets.hotspots if spot.name != "Policy"]
            place = draws.choice(draws.choice([agents or spots, spots]))
            with suppress(TerrariumError):  # the window shows these as notices
                if draws.random() < 0.5:
                    controls.press(draws.choice(keys))
                else:
                    layout.press(*place)
                    layout.release(*place)
                player.update(0.1)
    assert len(player.runs) > 1 and not any(run.failure for run in player.runs)
    for path in controls.whatif.save():
        verify(terrarium.Replay.open(path), mods=scenario.mods)


def test_a_mods_own_components_may_have_the_names_of_built_in_ones(gl):
    position = make_dataclass("Position", [("height", float, 2.5)])
    signal = make_dataclass("Signal", [("word", tuple[int, ...], (1, 2, 3))])

    def namesakes(mod):
        mod.add_kind("cloud", position)
        mod.add_component(signal)
        mod.on_reset(lambda world, worlds: world.table("cloud").spawn(worlds))

    plain, modded = (terrarium.Simulation(mods=mods).render() for mods in ([], [namesakes]))
    assert (plain == modded).all()
