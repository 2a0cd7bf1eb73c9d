"""How a run went, in the same words whether it is live or read from a replay."""

from typing import Any

import numpy as np

from ..engine.arrays import Array
from ..engine.state import State
from .reader import Replay


def outcome(
    schema: dict[str, Any], founders: Array, last: State, causes: Array, agent_steps: int
) -> dict[str, Any]:
    """`founders` are the first state's ids, and `causes` counts the deaths by cause."""
    agents, deaths = last.agents, int(causes.sum())
    alive = np.bincount(agents["Team"]["group"], minlength=len(schema["groups"])).tolist()
    return {
        "ticks": last.tick,
        "founders": len(founders),
        "alive": len(agents["id"]),
        "survival": float(np.isin(founders, agents["id"]).mean()) if len(founders) else None,
        "births": len(agents["id"]) + deaths - len(founders),
        "deaths": deaths,
        "deaths_by_cause": dict(zip(schema["causes"], causes.tolist(), strict=True)),
        "alive_by_group": {g["name"]: n for g, n in zip(schema["groups"], alive, strict=True)},
        "agent_steps": agent_steps,
        "state_hash": last.hash(),
    }


def count_causes(deaths: Array, schema: dict[str, Any]) -> Array:
    """From "died" events."""
    return np.bincount(deaths["value"].astype(np.int64), minlength=len(schema["causes"]))


def outcome_of(replay: Replay) -> dict[str, Any]:
    founders, last = replay[replay.first_tick].agents["id"], replay[-1]
    causes = count_causes(replay.events(kind="died"), replay.schema)
    agent_steps = int(replay.summary(len(replay)).agent_ticks[0]) - len(last.agents["id"])
    return outcome(replay.schema, founders, last, causes, agent_steps)
