"""`train`, from Python and from the command line."""

import csv
import errno
import json
import runpy
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from learning_tools import CORRIDOR, CPU, TWO_TEAMS, survival

import terrarium
from helpers import EXAMPLES, cli_json
from terrarium import TerrariumError
from terrarium.lab.training.folder import TrainingFolder
from terrarium.lab.training.plan import make_plan
from terrarium.lab.training.trainer import Trainer

ALGORITHMS = ["ppo", "poca", "dqn"]


def hash_of(folder, name="policy"):
    return terrarium.load_policy(folder / f"{name}.safetensors").hash


def metrics(folder):
    with (folder / "metrics.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def press_ctrl_c(share, _):
    if share > 0.3:
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_algorithm_learns_to_find_water(tmp_path, algo):
    few = {"agents.settlers.count": 2, "training.worlds": 64}  # POCA shares out their rewards
    terrarium.train(CORRIDOR, tmp_path, algo=algo, steps=40_000, overrides=few)
    assert survival(TrainingFolder(tmp_path).snapshots()[0]) < 0.5
    assert survival(tmp_path) > 0.85  # always going the same way gives about 0.6
    acting = terrarium.load_policy(tmp_path / "policy.safetensors").weights.card.acting
    assert acting == ("argmax" if algo == "dqn" else "sampled")


@pytest.mark.parametrize("algo", ["ppo", "poca"])
def test_a_group_reward_alone_is_learned_from(tmp_path, algo):
    def pay_for_going_east(mod):
        def pay(world):
            agents = world.agents
            east = np.bincount(agents.world, agents[terrarium.Action]["code"] == 0)
            agents[terrarium.Reward]["group"] = east[agents.world]

        mod.add_system(pay, after="death")

    unpaid = {"reward": dict.fromkeys(["hunger", "thirst", "energy"], 0), "needs.thirst_rate": 0}
    overrides = unpaid | {"agents.settlers.count": 2, "training.ppo.discount": 0.5}
    terrarium.train(
        CORRIDOR, tmp_path, algo=algo, steps=8000, mods=[pay_for_going_east], overrides=overrides
    )
    rewards = [float(row["reward"]) for row in metrics(tmp_path)]
    assert rewards[0] < 0.8 and rewards[-1] > 1.8


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_ctrl_c_and_resume_give_the_weights_of_an_unbroken_run(tmp_path, algo):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    births = {"births": {"enabled": True, "max_population": 12}, "training.worlds": 4}
    scenario = terrarium.Scenario.load(
        TWO_TEAMS, overrides=births | {"actions": ["E", "W", "DRINK", "MATE"]}
    )
    options = {"algo": algo, "steps": 1200, "seed": 3, "teams": ["red"], "device": "cpu"}
    done = terrarium.train(scenario, whole, **options)
    with pytest.raises(KeyboardInterrupt):
        terrarium.train(scenario, broken, on_progress=press_ctrl_c, **options)
    assert not json.loads((broken / "training.json").read_text())["complete"]
    assert hash_of(broken) != hash_of(whole)
    with (broken / "metrics.csv").open("a") as file:
        file.write("a row that a kill cut sh")
    assert terrarium.train(scenario, broken, resume=True, device="cpu")["steps"] == done["steps"]
    assert hash_of(broken) == hash_of(whole)
    assert [row["steps"] for row in metrics(broken)] == [row["steps"] for row in metrics(whole)]


@pytest.mark.parametrize(
    ("algo", "weights"),
    [("ppo", "9c8cad9b1e7918ac9e664acf5fabf110"), ("dqn", "30febc27f7e1ccbec541b3ea033e99d6")],
)
def test_a_checkpoint_of_format_1_resumes(tmp_path, algo, weights):
    small = {"worlds": 3, "width": 4, "rollout": 3, "precision": "float32"}
    small |= {"ppo.critic_width": 4, "dqn.critic_width": 4}
    overrides = {f"training.{key}": value for key, value in small.items()}
    scenario = terrarium.Scenario.load(CORRIDOR, overrides=overrides | {"agents.settlers.count": 2})
    folder = TrainingFolder(tmp_path)
    shutil.copy(Path(__file__).with_name("format-1") / f"{algo}.safetensors", folder.checkpoint)
    trainer = Trainer(make_plan(scenario, algo, 0, None, 1, None, None), CPU)
    trainer.resume(folder.load_checkpoint()[1])
    assert trainer.collectors["0"].policy.hash == weights
    assert trainer.env.batch.world.tick.tolist() == [9, 9, 1]  # the last was cut short at 8
    assert terrarium.train(scenario, tmp_path, resume=True, steps=60)["steps"] > 60
    assert len(metrics(tmp_path)) == 1


def test_teams_learn_side_by_side_or_against_a_frozen_policy(tmp_path):
    both, one = tmp_path / "both", tmp_path / "one"
    terrarium.train(TWO_TEAMS, both, steps=1000)
    assert hash_of(both, "policy.red") != hash_of(both, "policy.blue")
    assert {row["team"] for row in metrics(both)} == {"red", "blue"}
    done = terrarium.train(TWO_TEAMS, one, steps=1000, opponents={"blues": both})
    assert done["teams"] == ["red"]
    assert done["opponents"]["blues"]["hash"] == hash_of(both, "policy.blue")
    assert sorted(p.name for p in one.glob("policy*")) == [
        "policy.red.safetensors",
        "policy.safetensors",
    ]


def test_groups_of_a_team_share_a_network_though_they_see_and_do_different_things(tmp_path):
    scenario = CORRIDOR | {
        "agents": {
            "watchers": {"count": 1, "actions": ["NOOP"], "observations": ["water"]},
            "walkers": {"count": 1, "actions": ["E", "W"], "observations": ["needs"]},
        }
    }
    terrarium.train(scenario, tmp_path, steps=500)
    sim = terrarium.Simulation(scenario, policy=tmp_path)
    sim.step()
    assert not sim.state().agents["Action"]["failed"][0]
    assert sim.batch.policies.by_group[0].weights.card.blocks == {"needs": 4, "water": 16}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"algo": "pop"}, "no algorithm named 'pop'"),
        ({"minutes": 1, "steps": 1}, "not both"),
        ({"minutes": float("nan")}, "above 0"),
        ({"steps": 0}, "above 0"),
        ({"seed": -1}, "seed is from 0"),
        ({"teams": ["green"]}, "no team named 'green'"),
        ({"opponents": {"settlers": "random"}}, "fixed policy for each"),
        ({"device": "gpu"}, "no device named"),
        ({"threads": 0}, "threads must be"),
        ({"overrides": {"training.ppo.discount": 2}}, "training.ppo.discount"),
        ({"overrides": {"training.worlds": 60_000, "training.rollout": 9000}}, "GiB"),
        (
            {"algo": "poca", "overrides": {"births": {"enabled": True, "max_population": 5000}}},
            "4,096",
        ),
        (
            {"algo": "dqn", "overrides": {"training.dqn.memory": 1000, "training.rollout": 9000}},
            "memory",
        ),
        ({"resume": True}, "no checkpoint"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_written(tmp_path, options, complaint):
    with pytest.raises(TerrariumError, match=complaint):
        terrarium.train(CORRIDOR, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has one")
def test_cuda_is_refused_where_there_is_none(tmp_path):
    with pytest.raises(TerrariumError, match="no CUDA device"):
        terrarium.train(CORRIDOR, tmp_path, device="cuda")


def test_an_earlier_training_is_kept_from_harm(tmp_path, monkeypatch):
    terrarium.train(TWO_TEAMS, tmp_path, steps=1)
    notes = tmp_path / "snapshots" / "2024" / "notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")

    def files():
        return {
            p: p.read_bytes() for p in tmp_path.rglob("*") if p.is_file() and p.suffix != ".csv"
        }

    before = files()
    for options, complaint in [
        ({}, "--resume to continue"),
        ({"resume": True, "seed": 1}, "differs .* in --seed"),
        ({"resume": True, "overrides": {"ticks": 9}}, "differs .* in the scenario"),
        ({"force": True, "opponents": {"blues": tmp_path}}, "would replace it"),
    ]:
        with pytest.raises(TerrariumError, match=complaint):
            terrarium.train(TWO_TEAMS, tmp_path, **options)

    def fill_the_disk(path, data):
        with path.open("wb") as file:
            file.write(data[: 100 if "blue" in path.name else None])
        if "blue" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", fill_the_disk)
        terrarium.train(TWO_TEAMS, tmp_path, resume=True, steps=2000)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", fill_the_disk)
        terrarium.train(TWO_TEAMS, tmp_path, force=True, steps=2000, seed=1)
    assert files() == before

    assert terrarium.train(TWO_TEAMS, tmp_path, resume=True, steps=2000)["steps"] >= 2000
    terrarium.train(CORRIDOR, tmp_path, steps=1, force=True)
    assert [path.name for path in tmp_path.glob("policy*")] == ["policy.safetensors"]
    assert len(TrainingFolder(tmp_path).snapshots()) == 2
    assert notes.read_text() == "mine"

    checkpoint = tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-5])
    with pytest.raises(TerrariumError, match="damaged"):
        terrarium.train(CORRIDOR, tmp_path, resume=True)


def test_an_infinite_observation_stops_it_with_the_last_good_policy(tmp_path):
    def overflow(mod):
        mod.add_observation("huge", 1, lambda world: np.full(len(world.agents), np.inf))

    with pytest.raises(TerrariumError, match=r"not a number|finite"):
        terrarium.train(
            CORRIDOR, tmp_path, steps=5000, mods=[overflow], overrides={"observations": ["huge"]}
        )
    assert hash_of(tmp_path)


def test_the_command_trains_for_minutes_with_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    out = tmp_path / "my run"
    team = "=1+1/é"
    done = cli_json(
        *("train", "survival", "--minutes", 0.005, "--tensorboard", "-o", out),
        *("--set", "training.worlds=2", "--set", "training.precision=float32"),
        *("--set", f"agents.settlers.team={team}"),
    )
    assert done["complete"] and done["seconds"] >= 0.3 and done["precision"] == "float32"
    last = metrics(out)[-1]
    assert (int(last["steps"]), last["team"]) == (done["steps"], f"'{team}")
    board = EventAccumulator(str(out / "tensorboard")).Reload()
    assert board.Scalars(f"entropy/{team}")[-1].step == done["steps"]
    assert terrarium.load_policy(out / "policy.safetensors").weights.card.training["algo"] == "ppo"


def test_the_recurrent_example_learns_what_needs_memory(capsys):
    runpy.run_path(str(EXAMPLES / "recurrent_policy.py"), run_name="__main__")
    shares = dict(line.split("%")[0].split(": ") for line in capsys.readouterr().out.splitlines())
    assert int(shares["Recurrent"]) > 95
    assert 40 < int(shares["random"]) < 60 and 40 < int(shares["untrained"]) < 60
