"""`terrarium eval` and its report."""

import base64
import errno
import json
import os
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from evaluation_tools import HARSH, command, contents, read_csv, without_plot

import terrarium
from helpers import cli
from terrarium import TerrariumError, evaluate

HOSTILE = "=1+1<script>alert(1)</script>$\\bad{$[red]\x1b[2J雪\uffff"


class Obedient(terrarium.Policy):
    """Drinks if the mask allows, and otherwise wanders."""

    def act(self, percepts):
        return np.where(percepts.masks[:, 9], 9, (percepts.random("step") * 8).astype(int))


@pytest.fixture(scope="module")
def result():
    return evaluate("survival", ["greedy", Obedient()], seeds=range(1, 7), overrides=HARSH)


def test_policies_meet_the_controls_on_the_worlds_that_run_would_play(result):
    assert list(result["policies"]) == [
        *("greedy", "Obedient", "Obedient (unmasked)", "random", "untrained", "forager")
    ]
    for policy in ("greedy", "random", "untrained"):
        sim = terrarium.Simulation("survival", seed=4, policy=policy, overrides=HARSH)
        sim.run()
        assert result["state_hashes"][policy][3] == sim.state_hash()
        assert result["policies"][policy]["survival"]["per_seed"][3] == sim.alive / 30
    assert result["stamp"]["policies"]["untrained"]["settlers"]["hash"]
    assert result["stamp"]["versions"]["terrarium"] == terrarium.__version__


def test_precision_that_the_mask_gave_is_marked_and_goes_with_the_mask(result):
    policies = result["policies"]
    assert policies["Obedient"]["drink_precision"]["mean"] == 1
    assert policies["Obedient"]["drink_precision"]["not_separate_from"] == ["untrained"]
    assert policies["Obedient (unmasked)"]["drink_precision"]["mean"] < 0.6
    assert policies["greedy"]["meals_per_agent"]["not_separate_from"] == []
    assert policies["greedy"]["births"]["not_separate_from"] == ["random", "untrained"]
    assert "Obedient (unmasked)" not in policies["greedy"]["survival"]["versus"]


def test_matched_controls_change_one_setting():
    found = evaluate(
        "evolution", seeds=[1, 2], controls=["drift", "muted"], overrides={"ticks": 30}
    )
    drifting = terrarium.Simulation(
        "evolution", seed=2, overrides={"ticks": 30, "evolution.drift": True}
    )
    drifting.run()
    assert found["state_hashes"]["breeder (drift)"][1] == drifting.state_hash()
    assert found["state_hashes"]["breeder"][1] != drifting.state_hash()
    assert found["notices"] == [
        "The control 'muted' needs signals.muted to be a setting, and false."
    ]


def test_controls_that_cannot_play_are_left_out_with_a_notice():
    found = evaluate("scouts", seeds=[1], overrides={"ticks": 5})
    assert found["controls"] == ["random (muted)", "random (shuffled)", "untrained"]
    assert [notice.split("'")[1] for notice in found["notices"]] == ["greedy", "forager"]
    assert list(found["groups"]) == ["scouts", "gatherers"]


def test_controls_of_a_policy_for_one_group_meet_the_same_opponents():
    line = "eval predator-prey --policy predators=chaser --controls random --seeds 1-8 --ticks 60"
    found = json.loads(command(f"{line} --json").stdout)
    assert list(found["policies"]) == ["predators=chaser", "random"]
    names = {group: each["name"] for group, each in found["stamp"]["policies"]["random"].items()}
    assert names == {"predators": "random", "prey": "evader"}
    chased = found["policies"]["predators=chaser"]
    for ticks, ended in zip(
        *(chased[m]["per_seed"] for m in ("episode_ticks", "terminated")), strict=True
    ):
        assert ended or ticks == 60
    assert chased["episode_ticks"]["mean"] < 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--policy gredy", "Did you mean 'greedy'"),
        ("--policy greedy --policy greedy", "Two policies are called 'greedy'"),
        ("--policy setlers=greedy", "Did you mean 'settlers'"),
        ("--policy missing.safetensors", "no policy file"),
        ("--controls randon", "Did you mean 'random'"),
        ("--seeds 99999999999999999999", "A seed is a whole number"),
        ("-o taken", "already exists"),
        ("-o taken/file --force", "is a file"),
    ],
)
def test_mistakes_are_refused_before_any_work(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("taken").mkdir()
    Path("taken/file").write_text("mine")
    with pytest.raises(TerrariumError, match=message):
        command(f"eval survival --ticks 1000000000 {arguments}")


def test_no_ticks_and_no_agents_give_valid_results(tmp_path):
    for overrides in ({"ticks": 0}, {"ticks": 3, "agents.settlers.count": 0, "food.count": 0}):
        found = evaluate(
            seeds=[1, 2], overrides=overrides, controls=["random"], out=tmp_path, force=True
        )
        assert found["policies"]["forager"]["sitting_at_water"]["mean"] is None
        assert json.loads((tmp_path / "results.json").read_text()) == found


def test_a_replay_is_measured_as_its_live_run_was(tmp_path, result):
    sim = terrarium.Simulation("survival", seed=1, policy="greedy", overrides=HARSH)
    with terrarium.Recorder(sim, tmp_path / "a.replay"):
        sim.run()
    mod = tmp_path / "late.py"
    mod.write_text(
        "def setup(mod):\n    mod.register('measure', 'last', lambda state: state.tick)\n"
    )
    line = f"eval '{tmp_path / 'a.replay'}'"
    found = json.loads(command(f"{line} --mod '{mod}' --json").stdout)["policies"]["a.replay"]
    assert found.pop("last")["mean"] == HARSH["ticks"]
    live = result["policies"]["greedy"]
    assert {m: found[m]["mean"] for m in found} == {m: live[m]["per_seed"][0] for m in live}
    with pytest.raises(TerrariumError, match="as it was recorded"):
        command(f"{line} --policy greedy")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_names_stay_text(tmp_path):
    name = json.dumps(HOSTILE)
    (tmp_path / "odd.toml").write_text(
        f'description = {name}\nticks = 20\nmods = ["odd.py"]\n[world]\nsize = [16, 16]\n'
        f"lakes = {{ count = 0 }}\n[agents.{name}]\ncount = 3\nteam = {name}\n"
        "[agents.others]\ncount = 2\n"
    )
    (tmp_path / "odd.py").write_text(
        f"print('noise')\ndef setup(mod):\n    mod.register('measure', {name}, lambda s: s.seed)\n"
    )
    shown = cli(
        *["eval", "odd.toml", "--seeds", "1-3", "--controls", "random", "-o", "out"], cwd=tmp_path
    ).stdout
    assert "\x1b" not in shown and "[red]\\x1b[2J" in shown and "noise" not in shown

    page = Page(tmp_path / "out" / "report.html")
    assert "script" not in page.tags and "<script>alert(1)</script>" in page.text
    embedded = {
        base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in page.sources
    }
    assert embedded == {path.read_bytes() for path in (tmp_path / "out" / "figures").iterdir()}
    drawings = [ElementTree.fromstring(text) for text in embedded]
    assert not any("script" in element.tag for svg in drawings for element in svg.iter())
    assert any("<script>" in "".join(svg.itertext()) for svg in drawings)

    runs = read_csv(tmp_path / "out" / "runs.csv")
    assert [row[f"'{HOSTILE}"] for row in runs[:3]] == ["1", "2", "3"]
    assert {row["agents"] for row in runs} == {"all", f"team {HOSTILE}", "team 0"}
    summary = {row["measure"]: row for row in read_csv(tmp_path / "out" / "summary.csv")[::-1]}
    assert (summary[f"'{HOSTILE}"]["mean"], summary[f"'{HOSTILE}"]["sd"]) == ("2.0", "1.0")


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, monkeypatch):
    options = {"controls": False, "out": tmp_path, "force": True, "overrides": {"ticks": 0}}
    evaluate(seeds=[1], measures={"mine": lambda state: 1}, **options)
    (tmp_path / "figures" / "by-hand.svg").write_text("<svg/>")
    before, write = contents(tmp_path), Path.write_bytes

    def filling(path, data):
        if path.suffix == ".svg":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="space"):
        patch.setattr(Path, "write_bytes", filling)
        evaluate(seeds=[2], **options)
    assert contents(tmp_path) == before
    evaluate(seeds=[2], **options)
    left = {path.name for path in (tmp_path / "figures").iterdir()}
    assert "by-hand.svg" in left and "mine.svg" not in left


@without_plot()
def test_a_training_sweep_leaves_folders_that_eval_follows_over_steps_and_seeds(tmp_path):
    small = {"ticks": 20, "training.worlds": 4, "training.rollout": 8, "training.width": 8}
    vary = {"training.ppo.learning_rate": [0.2]}
    options = {"train": {"steps": 128}, "eval_seeds": [7, 8], "overrides": small}
    terrarium.sweep("scouts", vary, tmp_path / "s", seeds=[1, 2], replays=True, **options)
    rows = read_csv(tmp_path / "s" / "results.csv")
    folders = [str(tmp_path / "s" / row["training"]) for row in rows]
    facts = json.loads(Path(folders[1], "training.json").read_text())
    assert (facts["seed"], facts["settings"]["ppo"]["learning_rate"]) == (2, 0.2)
    assert terrarium.Replay.open(tmp_path / "s" / rows[0]["replay"]).header["seed"] == 7

    out = tmp_path / "report"
    found = evaluate("scouts", folders, seeds=[7, 8], controls=False, overrides=small, out=out)
    means = [found["policies"][folder]["action_entropy"]["mean"] for folder in folders]
    assert means == [float(row["action_entropy"]) for row in rows] and means[0] != means[1]
    curve = found["training"][folders[0]]
    assert (curve["steps"][0], curve["steps"][-1]) == (0, int(rows[0]["training_steps"]))
    assert curve["measures"]["action_entropy"][-1] == means[0]
    (repeats,) = found["training_seeds"]
    assert (repeats["seeds"], repeats["measures"]["action_entropy"]["per_seed"]) == ([1, 2], means)
    assert (out / "figures" / "action-entropy-over-training.svg").is_file()
    assert list((out / "figures").glob("*-across-training-seeds.svg"))
    assert list((out / "figures").glob("words-by-food-in-sight*.svg"))

    shutil.copytree(folders[0], tmp_path / "copy")  # the same training is no repeat of itself
    again = [folders[0], tmp_path / "copy"]
    assert not evaluate("scouts", again, seeds=[7], controls=False, overrides=small)[
        "training_seeds"
    ]
