"""Against a real model. .ci/language-model starts its server and runs these."""

import json
import os

import pytest

from helpers import cli, cli_json

pytestmark = pytest.mark.server

AGENTS, TICKS, EVERY = 2, 10, 5


def test_agents_play_a_short_episode_and_its_replay_needs_no_server(tmp_path):
    result = cli_json(
        *("bench", "--system", "llm", "--system", "llm-team", "--limit", 1, "--ticks", TICKS),
        *("--endpoint", os.environ["TEST_ENDPOINT"], "--model", os.environ["TEST_MODEL"]),
        *("--set", f"agents.settlers.count={AGENTS}", "--set", f"llm.every={EVERY}"),
        *("--set", "llm.max_tokens=16", "--set", "llm.temperature=0"),
        *("--set", "llm.parallel=1", "--set", "llm.timeout=120", "-o", tmp_path, "--replays"),
    )
    rounds = TICKS // EVERY
    for name, replies in (("llm", AGENTS * rounds), ("llm-team", (AGENTS + 1) * rounds)):
        summary = result["systems"][name]
        usage = summary["usage"]
        print(name, json.dumps(usage))
        assert (summary["errors"], usage["llm_replies"]) == (0, replies)
        assert usage["llm_prompt_tokens"] > 100 * replies
        assert replies <= usage["llm_completion_tokens"] <= 16 * replies
        assert 0 < usage["llm_latency"] * replies <= summary["seconds"]
        cli("verify", tmp_path / summary["results"][0]["replay"], env={"OPENAI_BASE_URL": ""})
    assert result["systems"]["llm"]["usage"]["llm_invalid"] < AGENTS * rounds
