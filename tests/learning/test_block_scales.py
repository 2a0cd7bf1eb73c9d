import pytest

import terrarium


def test_a_policy_refuses_offsets_on_another_scale_but_accepts_shorter_sight():
    with pytest.raises(terrarium.TerrariumError, match=r"'food' is scaled by 4.0 instead of 8.0"):
        terrarium.Simulation(policy="trained", overrides={"perception.radius": 4})
    sim = terrarium.Simulation(policy="trained", overrides={"agents.settlers.sight": 4})
    sim.run(5)
    assert sim.tick == 5


def test_training_records_the_scale(tmp_path):
    wider = {"perception.radius": 7, "training.worlds": 1}
    terrarium.train("survival", tmp_path / "run", steps=1, overrides=wider)
    card = terrarium.load_policy(tmp_path / "run" / "policy.safetensors").weights.card
    assert card.scales == {"food": 7, "water": 7, "agents": 7}


@pytest.mark.parametrize(
    ("scenario", "mods", "block", "setting"),
    [
        ("survival", ["signals"], "signals", "signals.range"),
        ("evolution", [], "mates", "perception.radius"),
        ("savanna", [], "predators", "perception.radius"),
    ],
)
def test_the_built_in_mods_declare_their_scales(scenario, mods, block, setting):
    loaded = terrarium.Scenario.load(scenario, mods=mods, overrides={setting: 11})
    assert loaded.blueprint.blocks[block].scale == 11


def test_a_policy_refuses_a_mods_block_on_another_scale(tmp_path):
    def world(reach):
        def setup(mod):
            mod.add_observation("smell", 1, lambda w: w.agents.ids / reach, scale=reach)

        return terrarium.Scenario.load("survival", mods=[setup], overrides={"training.worlds": 1})

    terrarium.train(world(30), tmp_path / "run", steps=1)
    with pytest.raises(terrarium.TerrariumError, match=r"'smell' is scaled by 60.0 instead of 30"):
        terrarium.Simulation(world(60), policy=tmp_path / "run")
