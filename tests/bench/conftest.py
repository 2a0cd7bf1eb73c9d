import json

import pytest
from chat_mock import ChatMock

from terrarium.engine.offers import EVERYWHERE
from terrarium.systems.policy.language import conversation

# Neither can move. Only A has water, so B dies of thirst in the step from tick 3 to tick 4.
POND = """
ticks = 6
[world]
map = "~A#B#*"
[needs]
thirst_rate = 0.3
thirst_damage = 1.0
[agents.a]
symbol = "A"
policy = "greedy"
[agents.b]
symbol = "B"
policy = "greedy"
"""


@pytest.fixture
def mock(monkeypatch):
    """A mock server that the environment points to, with no key and no pauses before retries."""
    monkeypatch.setattr(conversation, "FIRST_PAUSE", 0)
    for name in ("OPENAI_API_KEY", "TERRARIUM_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with ChatMock() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.fixture(autouse=True)
def _forget_registrations():
    before = dict(EVERYWHERE)
    yield
    EVERYWHERE.clear()
    EVERYWHERE.update(before)


@pytest.fixture
def lines(tmp_path):
    def write(*problems):
        path = tmp_path / "problems.jsonl"
        path.write_text("".join(json.dumps(problem) + "\n" for problem in problems))
        return path

    return write


@pytest.fixture
def sums(lines):
    return lines(*({"problem": f"{n} + {n}", "solution": 2 * n} for n in (1, 2, 3, 4)))


@pytest.fixture
def pond(tmp_path, lines):
    (tmp_path / "pond.toml").write_text(POND)
    return lambda seeds=(1,), **more: lines(
        *({"scenario": "pond.toml", "seed": seed, **more} for seed in seeds)
    )
