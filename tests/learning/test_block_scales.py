import pytest

import terrarium


def test_a_policy_refuses_offsets_on_another_scale_but_accepts_shorter_sight():
    with pytest.raises(terrarium.TerrariumError, match=r"'food' is scaled .* 4.0 instead of 8.0"):
        terrarium.Simulation(policy="trained", overrides={"perception.radius": 4})
    sim = terrarium.Simulation(policy="trained", overrides={"agents.settlers.sight": 4})
    sim.run(5)
    assert sim.tick == 5


def test_training_records_the_scale(tmp_path):
    wider = {"perception.radius": 7, "training.worlds": 1}
    terrarium.train("survival", tmp_path / "run", steps=1, overrides=wider)
    card = terrarium.load_policy(tmp_path / "run" / "policy.safetensors").weights.card
    assert card.scales == {"food": 7, "water": 7, "agents": 7}
