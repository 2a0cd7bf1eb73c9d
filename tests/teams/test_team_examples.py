import re
import runpy
import sys
import tomllib

import numpy as np
import pytest

import terrarium
from helpers import EXAMPLES, ROOT

PRINTS = {
    "loop": r"12 steps: \{'tortoise': -12, 'hare': -3\}\n",
    # Two on the bramble and one on the rowan is the only split that nobody gains by leaving.
    "competition": r"(?=(.*bramble, for 4\.0){2})(?=.*rowan, for 3\.0).*",
    "team": r"Group reward over 10 episodes: \{'knight': 0\.0, 'thief': 10\.0\}\n",
    "newcomers": r"2 guests remain, among 32 agents\n",
}


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def ticks_before_and_after(printed):
    return [float(number) for number in re.findall(r"training: ([\d.]+)", printed)]


@pytest.mark.parametrize("use", PRINTS)
def test_the_uses_of_multi_agent(run, use):
    assert re.fullmatch(PRINTS[use], run(f"multi_agent_{use}.py"), re.DOTALL)


def test_stable_baselines3_learns_to_hunt(run):
    pytest.importorskip("stable_baselines3")
    before, after = ticks_before_and_after(run("train_stable_baselines3.py", "--steps", "80000"))
    assert after < before / 2


@pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL is tested")
def test_torchrl_trains(run):
    pytest.importorskip("torchrl")
    before, after = ticks_before_and_after(run("train_torchrl.py", "--ticks", "300"))
    assert 1 <= after != before


def test_supersuit_takes_births_and_deaths_in_fixed_slots():
    supersuit = pytest.importorskip("supersuit")
    overrides = {"births.enabled": True, "needs.thirst_rate": 0.2, "needs.thirst_damage": 0.1}
    env = terrarium.parallel_env(
        fixed_slots=True, overrides={**overrides, "world.size": [24, 24], "ticks": 25}
    )
    batch = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 2)
    batch.reset(seed=0)
    holders = set()
    for _ in range(30):
        observations, *_, infos = batch.step(np.full(600, 14))
        holders |= {info["agent_id"] for info in infos}
    assert observations.shape == (600, 161)
    assert len(holders) > 60


@pytest.mark.parametrize("page", ["teams.md", "interfaces.md"])
def test_the_python_and_the_scenarios_in_the_pages_run(page):
    blocks = re.findall(
        r"```(python|toml)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S
    )
    assert len(blocks) >= 2
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        else:
            terrarium.Simulation(tomllib.loads(code)).run(5)


def test_the_shipped_policies_do_what_the_page_says():
    def measures(scenario, *policies):
        result = terrarium.evaluate(scenario, policies, seeds=range(1, 201), controls=False)
        return result["policies"].values()

    (party,) = measures("dungeon-escape", "trained")
    assert party["event_escaped"]["mean"] >= 0.9
    trained, scripted = measures("predator-prey", "trained", {"predators": "chaser"})
    assert trained["episode_ticks"]["interval"][1] < scripted["episode_ticks"]["interval"][0]
