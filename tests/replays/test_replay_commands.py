import csv
import json
import shlex
import shutil
from dataclasses import make_dataclass

import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import terrarium.cli.replay  # noqa: F401 (adds the commands)
from helpers import EXAMPLES, ROOT, cli
from terrarium import Replay, Simulation, TerrariumError
from terrarium.cli.common import app
from terrarium.replays import export

MODS = EXAMPLES / "mods"
THIRSTY = """
ticks = 6
[world]
map = "A.B*"
[needs]
thirst_rate = 0.5
thirst_damage = 0.5
[agents."=cmd(), \\"é\\""]
symbol = "A"
policy = "random"
actions = ["NOOP"]
[agents.b]
symbol = "B"
actions = ["NOOP"]
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "thirsty.toml").write_text(THIRSTY, encoding="utf-8")


def run(line, *more):
    arguments = [*shlex.split(line), *map(str, more)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def run_json(line, *more):
    return json.loads(run(line, *more, "--json"))


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def test_run_and_info_count_by_hand():
    """Thirst is gone after two ticks, and half of the health; the rest goes in the third."""
    ran, told = run_json("run thirsty.toml -o a.replay"), run_json("info a.replay")
    expected = {"ticks": 6, "founders": 2, "alive": 0, "survival": 0, "births": 0, "deaths": 2}
    expected |= {"agent_steps": 6, "state_hash": Replay.open("a.replay")[6].hash()}
    for result in (ran, told):
        assert {key: result[key] for key in expected} == expected
        assert {c: n for c, n in result["deaths_by_cause"].items() if n} == {"thirst": 2}
    assert told["complete"] is True
    assert "2 (thirst 2)" in run("info a.replay")


def test_run_counts_births_apart_from_survival():
    line = "run survival --ticks 300 --policy settlers=random --set births.enabled=true"
    result = run_json(line, "-o", "a.replay", "--profile", "--threads", 2)
    sim = Simulation("survival", policy="random", overrides={"births.enabled": True})
    sim.run(300)
    assert result["state_hash"] == sim.state_hash()
    assert result["births"] == len(Replay.open("a.replay").events(kind="born")) > 0
    assert result["survival"] == (sim.state().agents["Parents"]["first"] == 0).sum() / 30
    assert result["profile"]["perception"] > 0 and "mating" in result["profile"]


def test_no_command_overwrites_without_force(tmp_path):
    run("run thirsty.toml -o a.replay")
    (tmp_path / "b.csv").write_text("earlier")
    for line in ("run thirsty.toml", "export a.replay", "fork a.replay --tick 1"):
        with pytest.raises(TerrariumError, match="--force"):
            run(line, "-o", "b.csv")
    assert (tmp_path / "b.csv").read_text() == "earlier"


def test_fork_can_replace_its_source_and_lengthen_the_run():
    run("run survival --ticks 20 -o a.replay")
    with pytest.raises(TerrariumError, match="larger --ticks"):
        run("fork a.replay --tick 20 -o b.replay")
    forked = run_json("fork a.replay --tick 20 --ticks 50 -o a.replay --force")
    assert forked["state_hash"] == run_json("run survival --ticks 50")["state_hash"]
    assert run_json("verify a.replay")["ticks"] == 50


def test_verify_says_where_other_settings_first_matter():
    run("run thirsty.toml -o a.replay")
    assert run_json("verify a.replay --set world.day=7")["verified"] is True
    with pytest.raises(TerrariumError, match=r"tick 0, first in agent\.Needs\.energy"):
        run("verify a.replay --set needs.start.energy=0.5")


@pytest.mark.parametrize(
    ("mod", "option", "column"),
    [
        ("seasons", "--kind world", "settings.food.return_ticks"),
        ("disease", "", "Infected.present"),
        ("fire", "--layer fire", "value"),
        ("shelters", "--kind shelter", "Position.x"),
    ],
)
def test_a_mods_replay_plays_and_exports_without_it(tmp_path, mod, option, column):
    for suffix in (".py", ".toml"):
        shutil.copy(MODS / f"{mod}{suffix}", tmp_path)
    ran = run_json(f"run {mod}.toml --ticks 60 -o a.replay")
    text = (tmp_path / f"{mod}.py").read_text()
    (tmp_path / f"{mod}.py").write_text("raise SystemExit('a replay ran the mod')")
    assert str(tmp_path) not in repr(Replay.open("a.replay").header)

    told = run_json("info a.replay")
    assert (told["state_hash"], told["mods"][0]["name"]) == (ran["state_hash"], mod)
    assert column.partition(".")[0].replace("value", mod) in json.dumps(told)
    run(f"export a.replay {option} --every 30 -o a.csv")
    assert column in (tmp_path / "a.csv").read_text().splitlines()[0].split(",")

    for line in ("verify a.replay", "fork a.replay --tick 30 -o b.replay"):
        with pytest.raises(TerrariumError, match=f"'{mod}' is missing"):
            run(line)
        with pytest.raises(TerrariumError, match=f"'{mod}' has changed"):
            run(line, "--mod", f"{mod}.py")
    (tmp_path / f"{mod}.py").write_text(text, newline="\r\n")
    forked = run_json(f"fork a.replay --tick 30 -o b.replay --mod {mod}.py")
    assert forked["state_hash"] == run_json(f"verify b.replay --mod {mod}.py")["state_hash"]
    assert forked["state_hash"] == ran["state_hash"]


def test_built_in_mods_are_found_without_being_passed():
    ran = run_json("run evolution --ticks 30 -o a.replay")
    assert run_json("verify a.replay")["state_hash"] == ran["state_hash"]


def test_a_failing_mod_leaves_the_replay_so_far(tmp_path):
    (tmp_path / "bad.py").write_text(
        "def setup(mod):\n    mod.add_system(lambda w: 1 / (int(w.tick[0]) - 4), name='fall')\n"
    )
    result = cli("run", "survival", "--mod", "bad.py", "-o", "a.replay", ok=False)
    assert "a.replay holds the run up to tick 4" in result.stderr
    told = run_json("info a.replay")
    assert (told["ticks"], told["complete"]) == (4, False)


def test_exported_states_read_back_exactly(eventful, monkeypatch):
    monkeypatch.setattr(export, "BATCH_ROWS", 3)
    path, truth = eventful
    for name in ("a.csv", "a.parquet"):
        run("export", path, "--tick", "3-last", "--every", 2, "-o", name)
    states = [truth.states[tick] for tick in range(3, 41, 2)]
    rows, table = read_csv("a.csv"), pq.read_table("a.parquet")
    for column, pick in {
        "tick": lambda s: np.full(len(s.agents["id"]), s.tick),
        "id": lambda s: s.agents["id"],
        "Needs.thirst": lambda s: s.agents["Needs"]["thirst"],
        "Reward.own": lambda s: s.agents["Reward"]["own"],
        "Genome.genes[7]": lambda s: s.agents["Genome"]["genes"][:, 7],
        "group": lambda s: np.array(["a", "b"])[s.agents["Team"]["group"]],
    }.items():
        expected = np.concatenate([pick(state) for state in states])
        assert np.array([row[column] for row in rows], expected.dtype).tolist() == expected.tolist()
        assert table[column].to_pylist() == expected.tolist()


def test_exported_events_and_layers_by_hand():
    run("run thirsty.toml -o a.replay")
    assert run_json("export a.replay --events -o e.csv")["rows"] == 2
    deaths = [(r["tick"], r["event"], r["x"], r["cause"]) for r in read_csv("e.csv")]
    assert deaths == [("2", "died", "0", "thirst"), ("2", "died", "2", "thirst")]
    run("export a.replay --layer terrain --tick 2 -o t.csv")
    assert [",".join(row.values()) for row in read_csv("t.csv")] == [f"2,{x},0,0" for x in range(4)]
    run("export a.replay --tick last -o none.parquet")
    assert pq.read_table("none.parquet").shape == (0, 40)


@pytest.mark.parametrize(("table", "rows"), [("", 2), ("--events", 0), ("--layer terrain", 4)])
def test_a_stride_longer_than_the_replay_exports_its_first_tick(table, rows):
    run("run thirsty.toml -o a.replay")
    assert run_json(f"export a.replay {table} --every {10**25} -o a.csv")["rows"] == rows


def test_a_component_of_no_bytes_has_no_column():
    empty = make_dataclass("Empty", [("values", tuple[float, ...], ())])
    sim = Simulation("survival", mods=[lambda mod: mod.add_component(empty)])
    with sim.record("a.replay"):
        sim.run(3)
    run("export a.replay -o a.csv")
    rows = read_csv("a.csv")
    assert len(rows) == 4 * 30 and not any(name.startswith("Empty") for name in rows[0])


def test_names_stay_text_in_a_spreadsheet():
    run("run thirsty.toml -o a.replay")
    run("export a.replay -o a.csv")
    assert read_csv("a.csv")[0]["group"] == '\'=cmd(), "é"'


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o a.xlsx", "End it in .csv or .parquet"),
        ("-o a.csv --kind agnet", "Did you mean 'agent'"),
        ("-o a.csv --tick 7", "no tick 7"),
        ("-o a.csv --tick 4-2", "expected a tick"),
        ("-o a.csv --events --layer terrain", "one table"),
    ],
)
def test_a_wrong_export_leaves_no_file(tmp_path, options, message):
    run("run thirsty.toml -o a.replay")
    with pytest.raises(TerrariumError, match=message):
        run(f"export a.replay {options}")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.replay", "thirsty.toml"]


def test_the_manuals_examples_run():
    blocks = (ROOT / "docs" / "replays.md").read_text(encoding="utf-8").split("```")[1::2]
    shell = [block for block in blocks if block.startswith("sh\n")]
    lines = [line for block in shell for line in block.splitlines()[1:]]
    for line in lines:
        run(line.removeprefix("terrarium ").partition("  #")[0])
    python = [block.removeprefix("python") for block in blocks if block.startswith("python\n")]
    exec("\n".join(python), {})
    assert len(lines) > 5 and len(python) > 1
