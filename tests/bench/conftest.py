import pytest
from chat_mock import ChatMock

from terrarium.systems.policy.language import conversation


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
