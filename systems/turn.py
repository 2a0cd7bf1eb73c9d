"""Opens each agent's turn, and lets mods take part in it."""

from typing import Any

import numpy as np

from ..components import Action, Needs, Reward, Team, Turn
from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.errors import TerrariumError, unknown
from ..engine.jit import lean_kernel
from ..engine.launch import Launch
from ..engine.table import WORLD
from ..engine.world import CHOICE, UNDECIDED, World
from .policy.system import Policies
from .repertoire import Repertoire
from .rules import TOLERANCE, Cause


class OpenTurns:
    """Turns the choices into actions, and notes the needs that the reward is measured from."""

    def __init__(self) -> None:
        self._open = Launch(_open_turns, self._arguments)

    def __call__(self, world: World) -> None:
        for gone in world.agents.removed:  # by a command, so they earn nothing this tick
            gone[Reward][:] = 0
        for row in self._open(world, world.agents.length):
            if row >= 0:
                raise _no_action(world, row)

    @staticmethod
    def _arguments(world: World) -> tuple[Any, ...]:
        columns = world.agents.stored(CHOICE, Action, Turn, Reward, Needs, Team, WORLD)
        return *columns, world.service(Repertoire).permitted, world.settings("reward")


def _no_action(world: World, row: int) -> TerrariumError:
    agent, choice = world.agents.ids[row], world.choices[row]
    group = world.agents.raw[Team]["group"][row]
    if choice == UNDECIDED and world.service(Policies).by_group[group] is None:
        return TerrariumError(
            f"Agent {agent} was given no action. Its group, {world.blueprint.groups[group].name}, "
            "has the policy 'external', which leaves that to the Python code that steps the world. "
            "Pass its actions, or choose another policy."
        )
    return TerrariumError(
        f"Agent {agent} was given the action {choice}. "
        f"Actions go from 0 to {len(world.blueprint.actions) - 1}."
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
    rows = agents.select(rows)
    if len(rows):
        losses = np.broadcast_to(amount, rows.shape).astype(float)
        if not (losses >= 0).all():
            raise TerrariumError(f"Harm must be 0 or more, not {losses[~(losses >= 0)][0]}.")
        if len(rows) > 1:
            rows, which = np.unique(rows, return_inverse=True)
            losses = np.bincount(which, losses)
        code = world.blueprint.causes.index(cause)
        _harm(agents.raw[Needs], agents.raw[Turn], rows, losses, code)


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
    if loss > turn.largest_loss or (0 < loss == turn.largest_loss and cause < turn.cause):
        turn.largest_loss, turn.cause = loss, cause


@lean_kernel
def _harm(needs: Array, turn: Array, rows: Array, losses: Array, cause: int) -> None:
    for index, row in enumerate(rows):
        lose_health(needs[row], turn[row], losses[index], cause)


@lean_kernel
def _open_turns(
    start: int,
    stop: int,
    choices: Array,
    action: Array,
    turns: Array,
    reward: Array,
    needs: Array,
    team: Array,
    worlds: Array,
    permitted: Array,
    weights: Array,
) -> int:
    """Returns the first row whose choice is no action, or -1."""
    for row in range(unsigned(start), unsigned(stop)):
        turn, choice = turns[row], unsigned(choices[row])
        if choice >= unsigned(permitted.shape[1]):
            return signed(row)
        action[row].code = choice
        action[row].failed = turn.handled = not permitted[np.uint16(team[row].group), choice]
        turn.wellbeing = wellbeing(needs[row], weights[unsigned32(worlds[row])])
        turn.health = needs[row].health
        turn.total_loss = turn.largest_loss = 0.0
        turn.cause, turn.feelings, turn.ending = Cause.OTHER.value, 0, 0
        reward[row].own = reward[row].group = 0.0
    return -1
