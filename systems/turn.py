"""Opens each agent's turn, and lets mods take part in it."""

from typing import Any

import numpy as np

from ..components import Action, Needs, Reward, Team, Turn
from ..engine.arrays import Array
from ..engine.errors import TerrariumError, unknown
from ..engine.jit import lean_kernel
from ..engine.world import World
from .repertoire import Repertoire
from .rules import TOLERANCE, Cause


def open_turns(world: World) -> None:
    """Turn the choices into actions, and note the needs that the reward is measured from."""
    agents, permitted = world.agents, world.service(Repertoire).permitted
    raw = agents.raw
    if world.choices.shape != (len(agents),):
        raise TerrariumError(f"Expected {len(agents)} actions, but got {world.choices.shape}.")
    columns = raw[Action], raw[Turn], raw[Reward], raw[Needs], raw[Team], agents.world
    arguments = world.choices, permitted, world.settings("reward"), *columns
    for row in world.pool.run(_open_turns, len(agents), len(agents), *arguments):
        if row >= 0:
            raise TerrariumError(
                f"Agent {agents.ids[row]} was given the action {world.choices[row]}. "
                f"Actions go from 0 to {permitted.shape[1] - 1}."
            )


def take_action(world: World, name: str) -> Array:
    """The rows of the agents that chose an action, which later systems will then leave alone."""
    agents = world.agents
    turn = agents.raw[Turn]
    code = world.action_code(name)
    if code < 0:
        return np.zeros(0, np.int64)
    rows = np.flatnonzero((agents.raw[Action]["code"] == code) & ~turn["handled"])
    turn["handled"][rows] = True
    return rows


def harm(world: World, rows: Any, amount: Any, cause: str) -> None:
    """Take health from agents in the name of a cause of death. `rows` may repeat, or be a mask."""
    if cause not in world.blueprint.causes:
        raise unknown("cause of death", cause, world.blueprint.causes)
    agents = world.agents
    rows = np.atleast_1d(np.arange(len(agents))[rows])
    losses = np.bincount(rows, np.broadcast_to(amount, rows.shape), len(agents)).astype(float)
    _harm(agents.raw[Needs], agents.raw[Turn], losses, world.blueprint.causes.index(cause))


@lean_kernel
def wellbeing(needs: Any, weights: Any) -> float:
    """The reward is the change in this."""
    total: float = (
        weights.hunger * needs.hunger
        + weights.thirst * needs.thirst
        + weights.energy * needs.energy
        + weights.health * needs.health
    )
    return total


@lean_kernel
def clamped(need: float) -> float:
    return 0.0 if need < TOLERANCE else min(need, 1.0)


@lean_kernel
def lose_health(needs: Any, turn: Any, loss: float, cause: int) -> None:
    """For kernels: `harm` for one agent's Needs and Turn records."""
    needs.health = clamped(needs.health - loss)
    turn.total_loss += loss
    if loss > turn.largest_loss or (loss == turn.largest_loss and cause < turn.cause):
        turn.largest_loss, turn.cause = loss, cause


@lean_kernel
def _harm(needs: Array, turn: Array, losses: Array, cause: int) -> None:
    for row in range(len(losses)):
        if losses[row] > 0:
            lose_health(needs[row], turn[row], losses[row], cause)


@lean_kernel
def _open_turns(
    start: int,
    stop: int,
    choices: Array,
    permitted: Array,
    weights: Array,
    action: Array,
    turns: Array,
    reward: Array,
    needs: Array,
    team: Array,
    worlds: Array,
) -> int:
    """Returns the first row whose choice is no action, having changed nothing; or -1."""
    for row in range(start, stop):
        if not 0 <= choices[row] < permitted.shape[1]:
            return row
    for at in range(np.uint64(start), np.uint64(stop)):
        turn = turns[at]
        action[at].code = choices[at]
        action[at].failed = turn.handled = not permitted[team[at].group, choices[at]]
        turn.wellbeing = wellbeing(needs[at], weights[worlds[at]])
        turn.health = needs[at].health
        turn.total_loss = turn.largest_loss = 0.0
        turn.cause, turn.feelings, turn.ending = Cause.OTHER.value, 0, 0
        reward[at].own = reward[at].group = 0.0
    return -1
