"""Language-model policies against a mock on the loopback interface."""

import copy
import socket

import numpy as np
import pytest
from chat_mock import ChatMock, completion
from hypothesis import given
from hypothesis import strategies as st

import terrarium
from helpers import drawn
from terrarium import TerrariumError
from terrarium.systems.policy.language import conversation
from terrarium.systems.policy.language.endpoint import Endpoint, ServerUnavailable
from terrarium.systems.policy.language.wording import Wording
from terrarium.systems.policy.system import interface_of

KEY = "sk-a-secret-made-up-for-tests"
ROOM = ".......\n.......\n...A...\n.......\n......."


def llm(text=ROOM, groups="A", policy="llm", mods=(), **settings):
    settings = {"model": "mock", "every": 1, "parallel": 1, **settings}
    return drawn(
        text, groups, policy=policy, mods=mods, **{f"llm__{k}": v for k, v in settings.items()}
    )


def played(sim, ticks=1):
    """The first agent's action at each tick."""
    names = []
    for _ in range(ticks):
        sim.step()
        names.append(sim.world.blueprint.actions[sim.batch.schedule.actions[0]])
    return names


def usage(sim):
    return sim.batch.policies.by_group[0].usage(sim.world, 0)


def test_an_agent_reads_its_surroundings_and_acts_on_its_reply(mock):
    sim = llm(".....*\n.~....\n..A#..\n..B...", "AB", policy={"A": "llm", "B": "random"})
    mock.usual = "DRINK"
    assert played(sim) == ["DRINK"]
    assert mock.prompts == [
        "Your group: A.\n"
        "You: fed 100%, hydrated 100%, energy 100%, health 100%.\n"
        "Food: 3 east 2 north.\n"
        "Water: 1 west 1 north.\n"
        "Agents: 1 south (stranger).\n"
        "Moves that would fail: E, NW.\n"
        "Your last action: NOOP.\n"
        "Allowed now: N, NE, E, SE, S, SW, W, NW, DRINK, REST, NOOP, GIVE, ATTACK.\n"
        "Reply with nothing but one action."
    ]
    assert mock.requests[0].keys() == {"model", "messages"}
    counts = usage(sim)
    assert counts.pop("llm_latency") > 0
    assert counts == {
        "llm_requests": 1,
        "llm_replies": 1,
        "llm_invalid": 0,
        "llm_prompt_tokens": 10,
        "llm_completion_tokens": 2,
    }


def test_a_mods_block_and_action_are_offered(mock):
    def setup(mod):
        mod.add_observation("warmth", 2, lambda world: np.tile([0.25, 3], (len(world.agents), 1)))
        mod.add_action("light fire")

    mock.usual = "light_fire"
    assert played(llm(mods=[setup], max_tokens=5, temperature=0.0)) == ["light fire"]
    assert "warmth: 0.25 3\n" in mock.prompts[0]
    assert (mock.requests[0]["max_tokens"], mock.requests[0]["temperature"]) == (5, 0)


def test_a_reply_lasts_until_the_next_question(mock):
    mock.script = ["E N", "W", "S"]
    assert played(llm(every=3), 7) == ["E", "N", "N", "W", "W", "W", "S"]
    assert len(mock.requests) == 3


def test_a_planned_action_that_has_become_impossible_is_noop_but_not_invalid(mock):
    sim = llm("A*.", every=3)
    mock.usual = "E EAT"
    assert played(sim, 3) == ["E", "EAT", "NOOP"]
    assert usage(sim)["llm_invalid"] == 0


def test_a_newcomer_is_asked_at_once_and_a_copy_keeps_the_plan(mock):
    sim = llm(every=4)
    mock.script = ["E W N S", "REST"]
    sim.step()
    sim.apply("add_agent", x=0, y=0, group="A")
    assert played(sim) == ["W"]
    assert "up to 3 actions" in mock.prompts[1]
    assert played(copy.deepcopy(sim), 2) == ["N", "S"]
    assert len(mock.requests) == 2


@pytest.mark.parametrize(
    "reply",
    ["ne", " NE.\n", "**NE**", "Action: NE", '```json\n{"action": "NE"}\n```',
     "<think>\nS\n</think>NE", "Water is north-east, so:\n\nNE"],
)  # fmt: skip
def test_the_usual_ways_of_naming_an_action_are_understood(mock, reply):
    mock.usual = reply
    assert played(llm()) == ["NE"]


@pytest.mark.parametrize(
    "reply", ["", None, "FLY", "EAT", "N or S", "N S", "Do not ATTACK", "3", "<think>\nN", "N/A"]
)
def test_an_invalid_reply_is_counted_and_becomes_noop(mock, reply):
    sim = llm()
    mock.script = [reply]
    assert played(sim, 2) == ["NOOP", "REST"]
    assert (usage(sim)["llm_invalid"], usage(sim)["llm_requests"]) == (1, 2)


def test_no_reply_names_an_action_that_the_mask_forbids():
    wording = Wording(interface_of(drawn(ROOM).world, 0))
    words = st.sampled_from(["N", "EAT", "drink", "Action:", "\n", "</think>", "or", "é", "ß"])

    @given(st.lists(words), st.lists(st.booleans(), min_size=15, max_size=15))
    def check(parts, mask):
        codes = wording.actions_in(" ".join(parts), np.array(mask))
        assert not codes or (mask[codes[0]] and set(codes) <= {0, 8, 9})

    check()


def test_parallel_replies_reach_the_agents_that_were_asked(mock):
    sim = llm("A*" + "." * 20 + "*A" + "." * 20 + "A", parallel=3)
    answers = {"1 east": "E", "1 west": "W", "none in sight": "REST"}
    mock.usual = lambda prompt: answers[prompt.split("Food: ")[1].split(".")[0]]
    sim.step()
    assert sorted(sim.state().agents["Position"]["x"]) == [1, 22, 44]


def test_a_planner_reads_the_team_and_each_member_gets_its_own_order(mock):
    sim = llm("A...A", policy="llm-team")
    first, second = sim.agent_ids
    mock.script = [f"1. **Agent {first}**: go east\n- agent {second} - rest"]
    mock.usual = lambda prompt: "E" if "go east" in prompt else "REST"
    assert played(sim) == ["E"]
    planner, one, two = mock.prompts
    assert f"Agent {first}, at (0, 0)" in planner and f"Agent {second}, at (4, 0)" in planner
    assert one.startswith("Your planner says: go east\n")
    assert two.startswith("Your planner says: rest\n")
    assert usage(sim)["llm_requests"] == 3


SETBACKS = {
    "timeout": (ChatMock.HANG, "no reply within 0.3 s"),
    "trickle": (ChatMock.TRICKLE, "no reply within 0.3 s"),
    "cut off": (ChatMock.CUT, "gave no reply"),
    "429": ((429, '{"error": {"message": "slow down"}}'), "HTTP 429.*slow down"),
    "503": ((503, "busy", {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), "HTTP 503"),
    "not JSON": ((200, "<html>Welcome</html>"), "not a chat completion: <html>Welcome"),
    "no choices": ((200, '{"choices": []}'), "not a chat completion"),
    "enormous": ((200, completion("N" * 4_000_000)), "over 4,000,000 bytes"),
}


@pytest.mark.parametrize("name", SETBACKS)
def test_a_setback_is_retried(mock, name):
    sim = llm(timeout=0.3, retries=5)
    mock.script = [SETBACKS[name][0]]
    assert played(sim) == ["REST"]
    assert usage(sim)["llm_requests"] >= 2
    assert (usage(sim)["llm_replies"], usage(sim)["llm_invalid"]) == (1, 0)


@pytest.mark.parametrize("name", SETBACKS)
def test_a_server_that_stays_down_is_an_error_after_bounded_retries(mock, name):
    mock.usual, message = SETBACKS[name]
    hangs = "within" in message
    sim = llm(timeout=0.3 if hangs else 60.0, retries=1)
    with pytest.raises(ServerUnavailable, match=message):
        sim.step()
    assert (usage(sim)["llm_requests"], sim.tick) == (2, 0)


def test_pauses_double_and_heed_retry_after(mock, monkeypatch):
    pauses = []

    class Unhurried(conversation.threading.Event):
        def wait(self, seconds):
            pauses.append(seconds)

    talk = conversation.Conversation(
        llm(retries=4).world.blueprint.settings["llm"], Endpoint.find()
    )
    monkeypatch.setattr(conversation, "FIRST_PAUSE", 0.5)
    mock.script = [(429, "")] * 2 + [(429, "", {"Retry-After": n}) for n in ("7", "86400")]
    talk._persist("mock", [{"role": "user", "content": "?"}], Unhurried())
    assert pauses == [0.5, 1, 7, 60]


def test_a_closed_port_is_an_error(mock, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
        with pytest.raises(ServerUnavailable, match="no reply in 4 tries"):
            llm("AAAA", parallel=4).step()


def test_the_cap_covers_retries_and_every_group_of_a_run(mock):
    sim = llm("A.B", "AB", max_calls=5)
    mock.script = [(500, "")]
    sim.run(2)
    with pytest.raises(TerrariumError, match=r"cap of 5 requests. Raise llm\.max_calls"):
        sim.step()
    assert len(mock.requests) == 5


def test_a_redirect_is_not_followed(mock):
    with ChatMock() as elsewhere:
        mock.usual = (307, "", {"Location": f"{elsewhere.url}/chat/completions"})
        with pytest.raises(ServerUnavailable, match="HTTP 307"):
            llm().step()
        assert elsewhere.requests == []


def test_with_no_endpoint_no_client_is_even_made(mock, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr("openai.OpenAI", lambda **_: pytest.fail("a client was made"))
    with pytest.raises(ServerUnavailable, match="No language-model server was given"):
        llm().step()


def test_with_no_model_nothing_is_sent(mock):
    with pytest.raises(ServerUnavailable, match=r"llm\.model=NAME"):
        llm(model="").step()
    assert mock.requests == []


@pytest.mark.parametrize("name", ["endpoint", "base_url", "api_key"])
def test_a_scenario_cannot_give_an_endpoint_or_a_key(mock, name):
    with pytest.raises(TerrariumError, match=f"llm.{name}"):
        llm(**{name: mock.url})


@pytest.mark.parametrize(
    ("url", "key"),
    [("127.0.0.1:1/v1", KEY), (f"http://me:{KEY}@127.0.0.1/v1", ""), ("http://127.0.0.1:x", KEY),
     (f"http://127.0.0.1/v1?key={KEY}", ""), ("http://127.0.0.1/v1", f"{KEY}\nmore")],
)  # fmt: skip
def test_a_malformed_endpoint_or_key_is_refused_without_being_quoted(url, key):
    with pytest.raises(ServerUnavailable) as caught:
        Endpoint(url, key).check()
    assert KEY not in str(caught.value)


def test_the_openai_key_goes_only_to_the_server_it_was_set_with(mock, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert Endpoint.find().key == Endpoint.find(f"{mock.url}/").key == KEY
    settings = llm().world.blueprint.settings["llm"]
    with ChatMock() as other:
        question = [("me", [{"role": "user", "content": "?"}])]
        conversation.Conversation(settings, Endpoint.find(other.url)).ask(question)
        monkeypatch.setenv("TERRARIUM_API_KEY", "its-own-key")
        conversation.Conversation(settings, Endpoint.find(other.url)).ask(question)
        assert other.keys == ["none", "its-own-key"]


@pytest.mark.parametrize("status", [400, 401, 500, 200])
def test_a_key_that_the_server_quotes_is_hidden(mock, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    mock.usual = (status, f"{'x' * 290} {KEY}")
    with pytest.raises(TerrariumError, match=r"x \[key\]") as caught:
        llm(retries=0).step()
    assert mock.keys == [KEY]
    assert "sk-" not in str(caught.value) and caught.value.__cause__ is None


def test_a_scenario_without_noop_is_refused():
    with pytest.raises(TerrariumError, match="plays NOOP after an invalid reply"):
        terrarium.Simulation(policy="llm", overrides={"actions": ["N", "S"]})
