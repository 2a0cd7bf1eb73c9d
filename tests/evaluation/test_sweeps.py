"""`terrarium sweep`"""

import errno
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import distributed
import filelock
import pytest
from evaluation_tools import HARSH, command, contents, read_csv, without_plot

import terrarium
from helpers import cli
from terrarium import Scenario, TerrariumError, sweep
from terrarium.cli.sweep import parse_axes
from terrarium.lab.experiments.sweep_folder import SweepFolder
from terrarium.lab.experiments.sweep_training import Course, train_and_measure

# A mod with a rule and a measure. The environment can make it log its worlds, fail or be killed.
MOD = """
import os, signal
from terrarium import Needs

def chill(world):
    world.agents[Needs]["energy"] -= 0.01 * world.random(world.agents, "chill")
    if world.tick[0] != 5:
        return
    food, seeds = world.table("food").counts()[0], world.seed.tolist()
    if os.environ.get("LOG"):
        with open(os.environ["LOG"], "a") as log:
            log.writelines(f"{food}/{seed} " for seed in seeds)
    if os.environ.get("KILL_AT") in (str(food), "any"):
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    if os.environ.get("STOP_AT") == str(food):
        raise KeyboardInterrupt
    if os.environ.get("FAIL_AT") in [f"{food}/{seed}" for seed in seeds]:
        raise ValueError("=too cold")

def setup(mod):
    mod.add_system(chill)
    mod.register("measure", "energy", lambda state: state.agents["Needs"]["energy"].sum())
"""
LINE = "sweep survival --mod chill.py --ticks 30 --vary food.count=10,20,30 --plot energy -o out"


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_mod(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("chill.py").write_text(MOD)


@without_plot()
def small_sweep(out="out", vary=None, **options):
    options = {"seeds": [1, 2, 3], "mods": ["chill.py"], "overrides": {"ticks": 30}} | options
    return sweep("survival", vary or {"food.count": [10, 20, 30]}, out, **options)


def test_each_row_is_the_run_of_its_settings_and_seed():
    varied = "--vary food.count=5,40 --vary world.size=[20,20],[30,24]"
    line = f"sweep survival {varied} --policy greedy --policy random --seeds 3,9 --ticks 50"
    result = json.loads(command(f"{line} --replays --plot own_return -o out --json").stdout)
    rows = read_csv(Path("out/results.csv"))
    assert (result["runs"], result["failures"], len(result["summary"]), len(rows)) == (
        16,
        [],
        8,
        16,
    )
    assert list(rows[0])[:5] == ["food.count", "world.size", "policy", "seed", "survival"]
    for row in rows:
        overrides = {key: json.loads(row[key]) for key in ("food.count", "world.size")}
        sim = terrarium.Simulation(seed=int(row["seed"]), policy=row["policy"], overrides=overrides)
        sim.run(50)
        assert row["state_hash"] == sim.state_hash()
        with terrarium.Replay.open(Path("out", row["replay"])) as replay:
            assert replay.complete and replay[-1].hash() == row["state_hash"]
    assert len({row["state_hash"] for row in rows}) == 16
    assert "world.size = [30, 24], random" in Path("out/plot.svg").read_text("utf-8")


def test_one_worker_two_workers_and_a_cluster_that_loses_a_worker_give_the_same_rows(tmp_path):
    scenario = Scenario.load("survival", mods=["chill.py"], overrides=HARSH | {"ticks": 120})
    Path("chill.py").unlink()  # so it can only have been shipped
    terrarium.Batch(scenario, [0], policy="untrained").policies.by_group[0].weights.save(
        Path("own.safetensors")
    )

    @without_plot()
    def rows(out, **where):
        vary, policies = {"food.count": [10, 20, 30]}, ["forager", "own.safetensors"]
        result = sweep(
            scenario, vary, out, seeds=[1, 2, 3], policies=policies, plotted=["energy"], **where
        )
        assert (result["runs"], result["failures"]) == (18, [])
        return Path(out, "results.csv").read_bytes()

    here = rows("one")
    assert rows("two", workers=2) == here
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        cluster = distributed.LocalCluster(
            n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback
        )
        address, workers = stack.enter_context(cluster).scheduler_address, []
        for name, environment in (("doomed", {"KILL_AT": "any"}), ("sound", {})):
            (tmp_path / name).mkdir()
            options = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0 --no-dashboard --no-nanny"
            line = [
                sys.executable,
                "-m",
                "dask",
                "worker",
                address,
                "--nthreads=1",
                *options.split(),
            ]
            worker = subprocess.Popen(line, cwd=tmp_path / name, env=os.environ | environment)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        assert rows("cluster", cluster=address) == here
        assert workers[0].wait(30) != 0 and workers[1].poll() is None


@without_plot()
def test_a_killed_sweep_resumes_without_redoing_a_run(monkeypatch):
    small_sweep("whole")
    line = [sys.executable, "-m", "terrarium", *LINE.split(), "--seeds", "1-3"]
    assert subprocess.run(line, env=os.environ | {"KILL_AT": "30"}).returncode != 0
    with Path("out/runs.jsonl").open("a") as journal:
        journal.write('{"variant":2,"seed":1,"meas')
    monkeypatch.setenv("LOG", "log")
    assert "9 runs, of which 6 were done before" in command(f"{LINE} --seeds 1-3").stderr
    assert Path("log").read_text() == "30/1 30/2 30/3 "
    assert Path("out/results.csv").read_bytes() == Path("whole/results.csv").read_bytes()
    assert small_sweep(seeds=[3, 4])["runs"] == 12
    assert Path("log").read_text() == "30/1 30/2 30/3 10/4 20/4 30/4 "


@without_plot()
def test_an_interrupted_training_resumes_and_a_finished_one_is_only_measured():
    small = {"ticks": 8, "training.worlds": 2, "training.rollout": 2, "training.width": 8}
    options = {"train": {"steps": 1200}, "eval_seeds": [7], "seeds": [1], "overrides": small}
    shares = []

    def press_ctrl_c(share):
        if share > 0.5:
            signal.raise_signal(signal.SIGINT)

    sweep("survival", {}, "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        sweep("survival", {}, "out", progress=press_ctrl_c, **options)
    sweep("survival", {}, "out", progress=shares.append, **options)
    assert 0.5 < shares[0] < 0.9
    assert Path("out/results.csv").read_bytes() == Path("whole/results.csv").read_bytes()
    trained = contents(Path("out/training"))
    assert not any("checkpoint" in path.name for path in trained)
    sweep("survival", {}, "out", replays=True, **options)
    assert Path("out", read_csv(Path("out/results.csv"))[0]["replay"]).is_file()
    assert contents(Path("out/training")) == trained


def test_a_training_that_cannot_reach_the_folder_sends_its_files_back():
    scenario = Scenario.load("survival", overrides={"ticks": 2, "training.worlds": 1})
    graduate = train_and_measure(Course.of(scenario, None, {"steps": 1}, 1, [7]), 1, None)
    snapshots = [f"snapshots/{steps:012d}/policy.safetensors" for steps in (0, 30 * 16)]
    assert set(graduate.files) == {"policy.safetensors", "metrics.csv", "training.json", *snapshots}


def test_ctrl_c_leaves_the_finished_rows_in_the_table(monkeypatch):
    monkeypatch.setenv("STOP_AT", "20")
    with pytest.raises(KeyboardInterrupt):
        small_sweep()
    assert [row["food.count"] for row in read_csv(Path("out/results.csv"))] == ["10"] * 3


def test_a_full_disk_loses_no_finished_run(monkeypatch):
    small_sweep("whole")
    add = SweepFolder.add

    def filling(folder, rows):
        add(folder, rows)
        if rows[0].variant == 1:
            journal = folder.path / "runs.jsonl"
            os.truncate(journal, journal.stat().st_size - 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="space"):
        patch.setattr(SweepFolder, "add", filling)
        small_sweep()
    assert small_sweep()["resumed"] == 5
    assert Path("out/results.csv").read_bytes() == Path("whole/results.csv").read_bytes()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"overrides": {"ticks": 31}}, "settings.ticks was 30, and is now 31"),
        ({"vary": {"food.count": [10, 20, 40]}}, "vary.food.count"),
        ({"policies": "greedy"}, "policies"),
        ({"mods": []}, "mods.chill"),
        ({"edit": True}, "mods.chill"),
        ({"train": {"steps": 10}}, "train"),
    ],
)
def test_other_settings_are_refused_and_nothing_changes(change, named):
    small_sweep(seeds=[1])
    before, change = contents(Path("out")), dict(change)
    if change.pop("edit", False):
        Path("chill.py").write_text(MOD.replace("0.01", "0.02"))
    with pytest.raises(TerrariumError, match=f"other settings: {named}"):
        small_sweep(**change)
    assert contents(Path("out")) == before


def test_force_discards_only_the_sweeps_own_files():
    small_sweep(seeds=[1], replays=True)
    Path("out/replays/mine.replay").write_text("mine")
    assert small_sweep(vary={"food.count": [7]}, seeds=[2], force=True)["runs"] == 1
    assert [path.name for path in Path("out/replays").iterdir()] == ["mine.replay"]


def test_a_run_that_raises_is_recorded_and_its_batch_finishes():
    small_sweep("whole")
    error = cli(*LINE.split(), "--seeds", "1-3", env={"FAIL_AT": "20/2"}, ok=False).stderr
    assert "food.count=20, policy=forager, seed 2" in error and "ValueError: =too cold" in error
    rows, whole = read_csv(Path("out/results.csv")), read_csv(Path("whole/results.csv"))
    assert "Mod 'chill' failed in system 'chill' at tick 5, seed 2" in rows[4]["error"]
    assert (rows[4]["survival"], rows[4]["state_hash"]) == ("", "")
    assert rows[:4] + rows[5:] == whole[:4] + whole[5:]
    assert small_sweep()["resumed"] == 8  # and the failure is tried again
    assert read_csv(Path("out/results.csv")) == whole


def test_a_folder_in_use_or_damaged_is_left_alone():
    small_sweep()
    with filelock.FileLock("out/.lock"), pytest.raises(TerrariumError, match="Another sweep"):
        small_sweep()
    journal = Path("out/runs.jsonl")
    journal.write_text(journal.read_text().replace('"seed":2', '"seed":"2', 1))
    with pytest.raises(TerrariumError, match=r"runs\.jsonl:2 is damaged"):
        small_sweep()
    assert len(read_csv(Path("out/results.csv"))) == 9


def test_values_that_grow_by_factors_get_a_readable_axis():
    vary = {"food.return_ticks": [10**power for power in range(8)]}
    sweep("survival", vary, "out", seeds=[1], overrides={"ticks": 1}, plotted=["survival"])
    drawn = Path("out/plot.svg").read_text("utf-8")
    assert "mathdefault" not in drawn and (">10<" in drawn or ">100<" in drawn)


def test_text_values_and_teams_stay_text_in_the_table():
    groups = {"agents.rivals.count": 2, "agents.rivals.team": "@them", "ticks": 3}
    small_sweep(
        vary={"description": ["=1+1", "b"]}, overrides=groups, measures={"seed": lambda _: 0}
    )
    row = read_csv(Path("out/results.csv"))[0]
    assert (row["description"], row["team.@them.alive"]) == ("'=1+1", "2")
    assert (row["seed"], row["measure_seed"]) == ("1", "0")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k=30, 60,120,", [30, 60, 120]),
        ("k=[2,4],[4,8]", [[2, 4], [4, 8]]),
        ("k=true,false", [True, False]),
        ("k=greedy, forager,", ["greedy", "forager"]),
        ('k="a,b",1e-3', ["a,b", 0.001]),
    ],
)
def test_values_are_read_as_they_are_typed(text, values):
    assert parse_axes([text], []) == {"k": values}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--vary food.count", "expected KEY=A,B,C"),
        ("--vary food.cuont=1,2", "Did you mean 'count'"),
        ("--vary food.count=1,-2", "-2"),
        ("--vary food.count=1,1", "each once"),
        ("--vary food.count=1,2 --set food.count=3", "given twice"),
        ("--vary policy=greedy,forager", "repeat --policy"),
        ("--vary food.count=1,2 --seeds 1-60000", "120,000 runs"),
        ("--vary training.width=8,16", "only with --train"),
        ("--steps 0", "need --train"),
        ("--train --device gpu", "no device named"),
        ("--train --algo pop", "Did you mean 'ppo'"),
    ],
)
def test_mistakes_are_refused_before_the_folder_is_made(arguments, message):
    with pytest.raises(TerrariumError, match=message):
        command(f"sweep survival {arguments} -o out")
    assert not Path("out").exists()


def test_a_folder_of_other_files_is_refused():
    with pytest.raises(TerrariumError, match="already exists"):
        small_sweep(".")
