import contextlib
import pickle
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import terrarium
from helpers import EXAMPLES, drawn
from terrarium import Scenario, TerrariumError
from terrarium.scenarios.documents import flatten, key_lines, parse_overrides

MAPPED = '''\
extends = "survival"

[world]
map = """
A.*
~#^
"""

[agents.settlers]
symbol = "A"
'''


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="a.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return name

    return write


def mistakes(source, **options):
    with pytest.raises(TerrariumError) as caught:
        Scenario.load(source, **options)
    return str(caught.value).splitlines()


def test_drought_is_survival_with_two_changes():
    survival, drought = (dict(flatten(Scenario.load(n).settings)) for n in ("survival", "drought"))
    changed = {key: value for key, value in drought.items() if survival[key] != value}
    del changed["description"]
    assert changed == {
        "world.lakes.count": 2,
        "world.lakes.radius": [2, 4],
        "needs.thirst_rate": 0.004,
    }


def test_extends_is_relative_to_the_file_and_overrides_come_last(write):
    write('extends = "drought"\n[food]\ncount = 5\nreturn_ticks = 9', "worlds/base.toml")
    child = write('extends = "base.toml"\n[food]\ncount = 6', "worlds/child.toml")
    overrides = parse_overrides(["world.size=[30, 20]", "agents.settlers.policy = greedy"])
    scenario = Scenario.load(child, overrides=overrides)
    assert scenario.settings["food"] == {"count": 6, "return_ticks": 9}
    assert scenario.settings["world"]["size"] == [30, 20]
    assert scenario.blueprint.groups[0].policy == "greedy"
    assert scenario.lineage == ["drought", "survival"]


def test_a_map_replaces_inherited_settings(write):
    state = terrarium.Simulation(write(MAPPED)).state()
    assert state.layers["terrain"].tolist() == [[0, 2, 1], [0, 0, 0]]
    places = {kind: table["Position"].tolist() for kind, table in state.tables.items()}
    assert places == {"agent": [(0, 1)], "food": [(2, 1)], "water": [(0, 0)]}


def test_symbol_placed_groups_replace_inherited_ones(write):
    scenario = Scenario.load(write(MAPPED.replace("settlers", '"Ærø 兔"')))
    assert [(group.name, group.founders) for group in scenario.blueprint.groups] == [("Ærø 兔", 1)]


def test_names_outside_ascii_need_no_quotes(write):
    path = write('description = "é = ü"  # ñ\n[agents.Ærø]\ncount = 1\n[agents]\n兔.count = 2')
    scenario = Scenario.load(path, overrides={"agents.兔.count": 3})
    assert [(g.name, g.founders) for g in scenario.blueprint.groups] == [("Ærø", 1), ("兔", 3)]
    assert scenario.settings["description"] == "é = ü"


def test_counted_groups_avoid_the_cells_of_placed_ones():
    for seed in range(5):
        sim = drawn("A.A.", seed=seed, agents__others={"count": 2, "team": "visitors"})
        assert sorted(sim.state().agents["Position"]["x"]) == [0, 1, 2, 3]
        assert sim.state().agents["Team"]["id"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + MAPPED.encode(),
        MAPPED.replace("\n", "\r\n"),
        MAPPED.replace("A.*\n~#^\n", "\tA.*  \n\n    ~#^\n  "),
        MAPPED + "[effects]\neat = 0.4\n[reward]\nhunger = 1",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_world(write, saved):
    clean, other = (terrarium.Simulation(write(text)) for text in (MAPPED, saved))
    assert clean.state() == other.state()


def test_every_mistake_is_reported_at_once_with_its_place(write):
    text = """\
extends = "survival"
tiks = 5
actions = ["EAT", "DRNK"]

[world]
lakes = { count = -1, radius = [5, 2] }
ticks = 10

[food]
count = "many"

[needs]
thirst_rate = nan

[agents.settlers]
polcy = "greedy"
sight = 9

[[changes]]
at = 5
set = { food.return_ticks = 2 }

[[changes]]
at = 6
set = { food.count = 2, effects.eat = 7, needs.helaing = 0 }
"""
    assert mistakes(write(text), overrides={"food.cuont": 1}) == [
        "The scenario has 13 mistakes:",
        "a.toml:2: tiks = 5: there is no such setting. Did you mean 'ticks'?",
        "a.toml:3: actions[2] = \"DRNK\": there is no such action. Did you mean 'DRINK'?",
        "a.toml:6: world.lakes.count = -1: expected at least 0.",
        "a.toml:6: world.lakes.radius = [5, 2]: expected the smaller number first.",
        "a.toml:7: world.ticks = 10: there is no such setting. It belongs at the top of the "
        "file, before the first [section].",
        'a.toml:10: food.count = "many": expected a whole number, without quotes.',
        "a.toml:13: needs.thirst_rate = nan: expected a finite number.",
        'a.toml:16: agents.settlers.polcy = "greedy": there is no such setting. '
        "Did you mean 'policy'?",
        "a.toml:17: agents.settlers.sight = 9: expected at most perception.radius, 8.",
        "a.toml:25: changes[2].set.effects.eat = 7: expected at most 1.",
        "a.toml:25: changes[2].set.food.count = 2: this setting is fixed once a run has started.",
        "a.toml:25: changes[2].set.needs.helaing = 0: no such setting can change. "
        "Did you mean 'needs.healing'?",
        "--set: food.cuont = 1: there is no such setting. Did you mean 'count'?",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MAPPED.replace("~#^", "~#^\n.."), "a.toml:7: world.map: row 3 is 2 cells wide"),
        (MAPPED.replace("~#^", "~x^"), "a.toml:6: world.map: row 2 has 'x' in column 2"),
        (MAPPED.replace('"A"', '"A"\n[food]\ncount = 3'), "the map's * cells decide this"),
        (MAPPED.replace("[world]", "[world]\nsize = [3, 2]"), "a.toml:4: world.size = [3, 2]"),
        (
            MAPPED.replace('symbol = "A"', "team = 2").replace("A", "."),
            "30 agents need a cell each",
        ),
        ('extends = "a.toml"', "a.toml:1: extends: these files extend each other in a circle"),
        ('\nextends = "survivl"', "a.toml:2: extends: 'survivl' is neither"),
        ("[world]\nsize = [5000, 5000]", "at most 16,777,216 cells"),
        ("[world.lakes]\ncount = 999999\nradius = [99, 99]", "the discs cover over"),
        (
            "[agents.a]\ncount = 5000",
            "5,000 agents need a cell each, but the map has room for 4,096",
        ),
        ("[agents]\ncount = 5", "a.toml:2: agents.count = 5: this belongs to a group"),
        ("[agents.a]\nteam = 1", "a.toml:1: agents.a: a group needs one of `count` and `symbol`"),
        (
            '[agents.a]\ncount = 1\npolicy = "gredy"',
            'a.toml:3: agents.a.policy = "gredy": there is no such policy. '
            "Did you mean 'greedy'?",
        ),
        ("[[changes]]\nset = {}", "a.toml:1: changes[1]: `at` is missing"),
        ("[[changes]]\nat = 1\nset = { food = {} }", "changes[1].set"),
        ('mods = ["nowhere.py"]', 'a.toml:1: mods[1] = "nowhere.py": Cannot read the mod'),
        ("[food]\nthirst_rate = 0.1", "It belongs under [needs]"),
        ("[seasons]\nlength = 3", "a.toml:1: seasons: there is no such setting"),
        ("\n", "the file is empty"),
        ("ticks = 1\nticks = 2", "a.toml:2: this is not valid TOML"),
        ("description = “hello”", "Use straight quotes"),
        ("ticks = 5".encode("utf-16"), "Save it as UTF-8"),
        ("a = " + "[" * 5000, "nested over 16 levels"),
    ],
)
def test_a_mistake_gets_a_specific_message(write, text, message):
    assert message in "\n".join(mistakes(write(text)))


def test_a_mistake_in_an_extended_file_is_placed_there(write):
    parent = write("[food]\ncuont = 5", "parent.toml")
    assert mistakes(write(f'extends = "{parent}"'))[0].startswith("parent.toml:2: food.cuont")


def test_a_misspelt_group_in_an_override_founds_no_new_one():
    (message,) = mistakes("survival", overrides={"agents.setlers.count": 5})
    assert "Did you mean 'settlers'?" in message


def test_more_agents_than_the_generated_map_fits():
    overrides = {"agents.settlers.count": 4096}
    with pytest.raises(TerrariumError, match=r"With seed 0 the map has only 3,\d+ passable cells"):
        terrarium.Simulation(overrides=overrides)
    assert terrarium.Simulation(overrides=overrides | {"world.stack_agents": True}).alive == 4096


def test_lines_are_found_past_strings_comments_and_long_lists():
    text = 'a = """\n[x]\nb = 1"""  # [y] = "\n'
    text += 'c = [\n[1], {d = 2},\n]\n[[e]]\n[[e]]\n[e.f]\n"g=".h = 1'
    lines = key_lines(text)
    assert (lines["a",], lines["c",], lines["e", 1], lines["e", 1, "f", "g=", "h"]) == (1, 4, 8, 10)
    assert ("x",) not in lines


def test_timed_changes_follow_each_worlds_own_clock():
    changes = [
        {"at": 0, "set": {"needs.hunger_rate": 0.1}},
        {"at": 2, "set": {"needs": {"hunger_rate": 0.2}}},
    ]
    batch = terrarium.Batch(drawn("A", changes=changes).scenario, [0, 1])
    for tick in range(4):
        if tick == 3:
            batch.reset([1], [1])
        batch.step()
    assert batch.world.agents[terrarium.Needs]["hunger"] == pytest.approx([0.4, 0.9])


def test_an_end_condition_stops_a_run():
    sim = drawn("A", end__fewer_than=1, needs__start={"thirst": 0, "health": 0.009})
    sim.run()
    assert (sim.tick, sim.done) == (3, True)


def test_a_pickled_scenario_needs_none_of_its_files(tmp_path):
    shutil.copytree(EXAMPLES / "mods", tmp_path / "mods")
    scenario = Scenario.load(tmp_path / "mods" / "seasons.toml")
    shutil.rmtree(tmp_path / "mods")
    assert pickle.loads(pickle.dumps(scenario)).settings["seasons"]["length"] == 500


def test_resolved_settings_give_the_same_scenario_back(write):
    for source in ("drought", write(MAPPED)):
        scenario = Scenario.load(source)
        assert Scenario.from_settings("again", scenario.settings, []).settings == scenario.settings


SMALL = {
    "world": {"size": [9, 9], "lakes": {"count": 1}},
    "food": {"count": 2},
    "agents": {"a": {"count": 3}},
}
KEYS = sorted(
    {key for key, _ in flatten(Scenario.load(SMALL).settings) if "perception" not in key}
    | {"world.map", "agents.a.symbol", "agents.a.sight", "agents.a.actions", "agents.b", "agents"}
    | {"actions", "observations", "world", "mods", "world.lakes"}
)
VALUES = st.recursive(
    st.booleans()
    | st.integers(-2, 40)
    | st.sampled_from([2**31, 2**63, 10**30, "EAT", "needs", "a", "A", "A.\n~*", "at", "set"])
    | st.floats()
    | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["at", "set", "count", "food", "x"]), inner, max_size=2)
    ),
    max_leaves=4,
)


def plays_or_is_refused(source, overrides=None):
    with contextlib.suppress(TerrariumError):
        sim = terrarium.Simulation(source, overrides=overrides)
        sim.run(3)
        assert sim.observations.shape == (sim.alive, sim.scenario.blueprint.observation_size)


@settings(max_examples=settings().max_examples * 4)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=3))
def test_any_settings_play_or_are_refused_clearly(overrides):
    plays_or_is_refused(SMALL, overrides)


@settings(max_examples=settings().max_examples * 4)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 160),
            st.integers(0, 6),
            st.binary(max_size=3)
            | st.sampled_from([b'"', b"[", b"]", b"=", b"\n", b".", b"{", b"#", b"'''", b"\\"]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_any_damaged_file_plays_or_is_refused_clearly(tmp_path_factory, edits):
    data = bytearray((MAPPED + "[[changes]]\nat = 1\nset = { effects.eat = 0.1 }\n").encode())
    for place, cut, inserted in edits:
        data[place : place + cut] = inserted
    path = tmp_path_factory.getbasetemp() / "damaged.toml"
    path.write_bytes(data)
    plays_or_is_refused(path)
