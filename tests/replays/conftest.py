import pytest
from replay_tools import record_eventful


@pytest.fixture(scope="session")
def eventful(tmp_path_factory):
    """The path of a small replay, and the truth about its run. Leave both as they are."""
    path = tmp_path_factory.mktemp("replays") / "eventful.replay"
    return path, record_eventful(path)
