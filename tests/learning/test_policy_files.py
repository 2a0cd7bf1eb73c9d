"""Saving, finding, fitting and refusing policy files."""

import json
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from learning_tools import CORRIDOR, TWO_TEAMS, lively_weights, survival

import terrarium
from terrarium import TerrariumError
from terrarium.systems.policy.policy_file import CARD_KEY, Weights

FIXTURE = Path(__file__).with_name("corridor-format-1.safetensors")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder") / "lively.safetensors"
    lively_weights().save(path)
    return path


def actions_by_name(sim, ticks=25):
    names, taken = sim.world.blueprint.actions, []
    for _ in range(ticks):
        sim.step()
        taken += [names[code] for code in sim.state().agents["Action"]["code"]]
    return taken


def test_a_format_1_file_still_opens_and_acts_the_same():
    sim = terrarium.Simulation(CORRIDOR, seed=3, policy=FIXTURE)
    sim.run()
    assert terrarium.load_policy(FIXTURE).hash == "ac5fbfed95f4bfa44405a114f45dd35b"
    assert sim.alive == 8
    assert sim.state_hash() == "b48a3e38f26e0c673748bcd227725d52"


def test_it_finds_its_blocks_and_actions_by_name_and_says_what_it_ignores(saved, caplog):
    def extra(mod):
        mod.add_action("SING")
        mod.add_observation("noise", 3, lambda world: np.ones((len(world.agents), 3)))

    plain = terrarium.Simulation(policy=saved)
    assert not caplog.text
    blueprint = plain.world.blueprint
    shuffled = {
        "actions": ["SING", *reversed(blueprint.actions)],
        "observations": ["noise", *reversed(blueprint.blocks)],
    }
    modded = terrarium.Simulation(policy=saved, mods=[extra], overrides=shuffled)
    assert "ignores, the block 'noise', the action 'SING'" in caplog.text
    expected = actions_by_name(plain)
    assert len(set(expected)) > 3
    assert actions_by_name(modded) == expected


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        ({"perception.patch_radius": 1}, "block 'rough' has 9 values instead of 25"),
        ({"agents.settlers.observations": ["needs"]}, "block 'water' is missing"),
        ({"actions": ["N", "S"]}, "action 'DRINK' is missing"),
        ({"agents.settlers.actions": ["N", "S"]}, "action 'DRINK' is missing"),
    ],
)
def test_it_is_refused_where_something_is_missing_or_changed(saved, overrides, complaint):
    with pytest.raises(TerrariumError, match=complaint):
        terrarium.Simulation(policy=saved, overrides=overrides)


def test_a_file_cut_short_anywhere_is_refused(tmp_path):
    data, path = FIXTURE.read_bytes(), tmp_path / "cut.safetensors"
    for length in (*range(16), *range(16, len(data), 97), len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(TerrariumError, match="cut short or is not safetensors"):
            terrarium.load_policy(path)


def test_damage_to_the_description_gives_a_working_policy_or_a_clear_error(tmp_path):
    data, path = FIXTURE.read_bytes(), tmp_path / "damaged.safetensors"
    random, refused = np.random.default_rng(0), 0
    sim = terrarium.Simulation(CORRIDOR)
    for _ in range(200):
        damaged = bytearray(data)
        damaged[random.integers(8 + struct.unpack_from("<Q", data)[0])] = random.integers(32, 127)
        path.write_bytes(damaged)
        try:
            sim.set_policy(path)
            sim.step()
        except TerrariumError:
            refused += 1
    assert 100 < refused < 200


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format": 2}, "newer policy format"),
        ({"width": 10**9}, "description is damaged"),
        ({"blocks": {"needs": 10**6}}, "do not fit its blocks"),
        ({"previous_actions": ["E"]}, "previous actions do not fit"),
        (None, "does not say what it observes"),
    ],
)
def test_a_wrong_description_is_refused(tmp_path, change, complaint):
    weights, path = Weights.load(FIXTURE), tmp_path / "wrong.safetensors"
    notes = change and {CARD_KEY: json.dumps(weights.card.model_dump() | change)}
    safetensors.numpy.save_file(weights.tensors, path, notes)
    with pytest.raises(TerrariumError, match=complaint):
        terrarium.load_policy(path)


def test_huge_declared_sizes_pickles_and_nan_are_refused(tmp_path):
    path = tmp_path / "bad.safetensors"
    huge = {"w": {"dtype": "F32", "shape": [2**38], "data_offsets": [0, 2**40]}}
    header = json.dumps(huge).encode()
    for data in struct.pack("<Q", len(header)) + header, b"\xff" * 64, pickle.dumps({"w": 1}):
        path.write_bytes(data)
        with pytest.raises(TerrariumError, match="is not safetensors"):
            terrarium.load_policy(path)
    weights = Weights.load(FIXTURE)
    weights.tensors["head.bias"][0] = np.nan
    weights.save(path)
    with pytest.raises(TerrariumError, match="not numbers"):
        terrarium.load_policy(path)


def test_a_scenario_names_a_policy_relative_to_itself(saved):
    file = saved.with_name("mine.toml")
    file.write_text('extends = "survival"\n[agents.settlers]\npolicy = "lively.safetensors"\n')
    assert terrarium.Simulation(file).batch.policies.by_group[0].name == "lively.safetensors"


def test_in_a_folder_a_team_without_a_file_keeps_its_own_policy(tmp_path):
    for name in "policy.red", "policy":
        (tmp_path / f"{name}.safetensors").write_bytes(FIXTURE.read_bytes())
    policies = terrarium.Simulation(TWO_TEAMS, policy=tmp_path).batch.policies.by_group
    assert [policy.name for policy in policies] == ["policy.red.safetensors", "random"]
    assert survival(tmp_path) > 0.95


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ("trained", "No trained policy ships"),
        ("traned", "Did you mean 'trained'"),
        ("gone.safetensors", "no policy file gone.safetensors"),
        (Path(__file__).parent, "holds no policy"),
    ],
)
def test_a_policy_that_is_not_there(policy, complaint):
    with pytest.raises(TerrariumError, match=complaint):
        terrarium.Simulation(CORRIDOR, policy=policy)


@pytest.mark.parametrize(("scenario", "least"), [("survival", 0.95), ("drought", 0.75)])
def test_the_shipped_policies_keep_agents_alive(scenario, least):
    extended = {"extends": scenario, "ticks": 1500}
    assert survival("trained", extended, worlds=5) >= least
    card = terrarium.Simulation(extended, policy="trained").batch.policies.by_group[0].weights.card
    assert (card.training["scenario"], card.training["seed"]) == (scenario, 0)


def test_acting_does_not_load_pytorch():
    code = (
        "import sys, terrarium; terrarium.Simulation(policy='trained').step();"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
