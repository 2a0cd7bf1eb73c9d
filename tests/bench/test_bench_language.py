"""Systems that ask a language model, through bench and eval."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench_parts import DEBATE, QUIZ, field, invoke, system

import terrarium
from terrarium import (
    AgentNode,
    BaseEvaluator,
    bench,
    register_benchmark,
)

KEY = "sk-a-secret-made-up-for-tests"


def test_systems_of_language_models_answer_questions_and_their_tokens_are_counted(mock, sums):
    mock.usual = lambda prompt: "<think>Answer: 3</think>Two twos.\n**Answer:** 4"
    result = bench(["llm", "llm-team"], "exact", problems=sums, overrides={"llm.model": "m"})
    single, team = result["systems"].values()
    assert field(single, "score") == field(team, "score") == [0, 1, 0, 0]
    assert (single["usage"]["llm_prompt_tokens"], team["usage"]["llm_prompt_tokens"]) == (40, 80)
    assert [message["name"] for message in team["results"][0]["messages"]] == ["planner", "solver"]
    assert mock.prompts[5].startswith("1 + 1\n\nThe plan:\nTwo twos.")


def test_the_debate_example(mock):
    mock.usual = lambda prompt: "30" if "Proposal: maybe 31" in prompt else "maybe 31"
    options = ("--benchmark", "quiz", "--model", "m", "--endpoint", mock.url)
    done = invoke("--mod", DEBATE, "--mod", QUIZ, "--system", "debate", *options)
    table = {" ".join(line.split()) for line in done.stdout.splitlines()}
    assert {"score 0.250 ± 0.500", "requests 8", "prompt tokens 80", "reply tokens 16"} <= table


def test_nodes_on_a_systems_own_threads_are_counted_and_a_judge_is_not(mock, sums):
    def vote(problem):
        with ThreadPoolExecutor(2) as threads:
            votes = [reply.content for reply in threads.map(AgentNode("voter", "big"), "ab")]
        return {"final_answer": max(votes)}

    @register_benchmark(name="judged")
    class Judged(BaseEvaluator):
        def verify_answer(self, prediction, reference):
            return AgentNode("judge", "wise")(prediction).content == "REST"

    summary = bench(system(vote), "judged", problems=sums, limit=1)["systems"]["mine"]
    assert (summary["score"], summary["usage"]["llm_requests"]) == (1, 2)
    assert [request["model"] for request in mock.requests] == ["big", "big", "wise"]


def test_a_dead_server_gives_no_score_even_if_the_system_hides_it(mock, sums):
    def stubborn(problem):
        try:
            return {"final_answer": AgentNode("solver", "m")(problem["problem"]).content}
        except Exception:
            return {"final_answer": "no idea"}

    mock.script, mock.usual = ["2"], (503, "down")
    pair = [system(stubborn), system(lambda _: {"final_answer": 2}, "offline")]
    mine, offline = bench(pair, "exact", problems=sums)["systems"].values()
    assert (mine["score"], field(mine, "score")) == (None, [1, None, None, None])
    assert "HTTP 503" in mine["results"][1]["error"]
    assert len(mock.requests) == 1 + 4
    assert offline["score"] == 0.25


def test_one_refused_question_scores_zero_but_all_refused_is_no_score(mock, sums):
    run = partial(bench, "llm", "exact", problems=sums, overrides={"llm.model": "m"})
    mock.script, mock.usual = [(400, "too long")], "4"
    assert run()["systems"]["llm"]["score"] == 0.25
    mock.usual = (400, "no such model")
    assert run()["systems"]["llm"]["score"] is None


def test_a_world_whose_server_is_down_is_an_error_on_the_command_line(mock, pond):
    mock.usual = (429, "later")
    done = invoke(
        "--system", "llm", "--system", "greedy", "--problems", pond((1, 2)), "--model", "m"
    )
    assert done.exit_code == 1 and "HTTP 429" in done.stderr
    assert "score error 0.500 ± 0.000" in " ".join(done.stdout.split())


def test_a_language_models_replay_verifies_with_no_server_and_holds_no_secret(
    mock, pond, tmp_path, monkeypatch
):
    monkeypatch.delenv("OPENAI_BASE_URL")
    mock.usual = f"Your key is {KEY}.\nDRINK"
    out = tmp_path / "out"
    server = ("--endpoint", mock.url, "--api-key", KEY, "--model", "m", "--set", "llm.every=2")
    systems = ("--system", "llm", "--system", "llm-team")
    done = invoke(*systems, "--problems", pond(), *server, "-o", out, "--replays", "--json")
    summary = json.loads(done.stdout)["systems"]["llm"]
    # A is asked at ticks 0, 2 and 4. B is dead by then, and could not drink at 0 and 2.
    assert (summary["usage"]["llm_requests"], summary["usage"]["llm_invalid"]) == (5, 2)
    assert set(mock.keys) == {KEY}
    written = [path.read_bytes() for path in out.rglob("*.*")]
    assert KEY.encode() not in b"".join([*written, done.output.encode()])
    assert "Your key is [key]." in (out / "results.jsonl").read_text()
    asked = len(mock.requests)
    for path in sorted(out.glob("replays/*")):
        with terrarium.Replay.open(path) as replay:
            assert KEY not in str(replay.header) and mock.url not in str(replay.header)
            assert terrarium.verify(replay).ticks == 6
    assert len(written) == 4 and len(mock.requests) == asked


def test_eval_reports_what_a_language_model_used(mock, pond, tmp_path):
    pond()
    options = {"seeds": [1, 2], "controls": False, "overrides": {"llm.model": "m"}}
    result = terrarium.evaluate(tmp_path / "pond.toml", ["llm"], **options)
    assert len(mock.requests) == 4
    assert result["policies"]["llm"]["llm_requests"]["per_seed"] == [2, 2]
