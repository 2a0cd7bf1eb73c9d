import pytest
from viewer_driver import lacking, record, x_server

import terrarium
from terrarium.replays.viewer.graphics import hidden_context

# Worlds this thirsty lose their first agents within 100 ticks, so the replays can be short.
PARCHED = {"needs.thirst_rate": 0.02, "needs.thirst_damage": 0.03, "ticks": 300}


@pytest.fixture(scope="session")
def gl():
    try:
        with hidden_context():
            pass
    except terrarium.TerrariumError:
        lacking("OpenGL")


@pytest.fixture(scope="session")
def display(gl):
    with x_server() as name:
        yield name


@pytest.fixture(scope="session")
def parched(tmp_path_factory):
    sim = terrarium.Simulation("survival", seed=3, overrides=PARCHED)
    return record(sim, tmp_path_factory.mktemp("viewer") / "parched.replay")
