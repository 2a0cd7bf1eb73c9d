"""Policies that read their surroundings as text and reply in words."""

import re
from dataclasses import dataclass

import numpy as np

from ....components import Position, Team
from ....engine.arrays import Array
from ....engine.errors import TerrariumError
from ....engine.world import World
from ..base import Interface, Percepts, Policy
from ..system import Policies
from .conversation import Conversations
from .server import Messages
from .settings import LanguageSettings
from .wording import Wording, without_thoughts

SQUAD = 32  # the most members in one question to a planner, which keeps it within a small context
MAX_ORDER = 500  # characters


@dataclass(frozen=True)
class Situation:
    """One agent at the moment it is asked."""

    agent: int
    surroundings: str
    question: str  # the surroundings, the allowed actions and the form of the reply
    allowed: list[str]


class TextPolicy(Policy):
    """Asks for each agent's actions every `llm.every` ticks. Subclasses say who answers."""

    batched = False  # a world's failure must not waste the calls made for others

    def __init__(self, settings: LanguageSettings) -> None:
        self.settings = settings
        self.memory_size = settings.every  # for each tick of a round: 1 + its action, or 0

    def answer(self, situations: list[Situation], world: World, index: int) -> list[str]:
        """A reply for each situation, all of which are in world `index`."""
        raise NotImplementedError

    def bind(self, interface: Interface) -> None:
        if "NOOP" not in interface.actions:
            raise TerrariumError(
                f"The policy {self.name!r} plays NOOP after an invalid reply, and this scenario "
                "leaves that action out. Add it to `actions`."
            )
        self._noop = interface.actions.index("NOOP")
        self.wording = Wording(interface)

    def act(self, percepts: Percepts) -> Array:
        world, rows = percepts.world, np.arange(len(percepts.ids))
        phase = world.tick[percepts.worlds] % self.settings.every
        due = (phase == 0) | (percepts.memory[rows, phase] == 0)  # the newborn do not wait
        for index in np.unique(percepts.worlds[due]):
            self._plan_round(percepts, int(index), rows[due & (percepts.worlds == index)])
        codes = percepts.memory[rows, phase].astype(np.int64) - 1
        return np.where(percepts.masks[rows, codes], codes, self._noop)

    def usage(self, world: World, index: int) -> dict[str, float]:
        """A world's groups share one conversation, so only the first of them reports it."""
        talkers = (
            each for each in world.service(Policies).by_group if isinstance(each, TextPolicy)
        )
        return world.service(Conversations).of(index).usage() if next(talkers, self) is self else {}

    def _plan_round(self, percepts: Percepts, index: int, rows: Array) -> None:
        world, wording = percepts.world, self.wording
        radius, groups = world.blueprint.settings["perception"].radius, world.blueprint.groups
        (first,) = world.agents.find(index, percepts.ids[rows[:1]])
        group = groups[world.agents.raw[Team]["group"][first]]
        role = f"Your group: {group.name}.\n" if len(groups) > 1 else ""
        left = self.settings.every - int(world.tick[index]) % self.settings.every
        situations = []
        for row in rows:
            agent, mask = int(percepts.ids[row]), percepts.masks[row]
            seen = role + wording.surroundings(percepts.observations[row], radius)
            question = wording.question(seen, mask, left)
            situations.append(Situation(agent, seen, question, wording.allowed(mask)))
        replies = self.answer(situations, world, index)
        for row, reply in zip(rows, replies, strict=True):
            codes = wording.actions_in(reply, percepts.masks[row])
            if not 0 < len(codes) <= left:
                world.service(Conversations).of(index).invalid += 1
                codes = [self._noop]
            percepts.memory[row, -left:] = np.pad(codes, (0, left - len(codes)), "edge") + 1


class SingleAgent(TextPolicy):
    """Each agent is one call to the model, and knows nothing of the others' replies."""

    name = "llm"

    def answer(self, situations: list[Situation], world: World, index: int) -> list[str]:
        return self._ask({each.agent: each.question for each in situations}, world, index)

    def _ask(self, questions: dict[int, str], world: World, index: int) -> list[str]:
        rules = f"You are an agent in a grid world. {self.wording.rules(self.settings.goal)}"
        opening = [_turn("system", rules), *self.wording.examples(self.settings.every)]
        asked = [(f"agent {i}", [*opening, _turn("user", text)]) for i, text in questions.items()]
        return _consult(asked, world, index)


class PlannedTeam(SingleAgent):
    """Each round a planner reads every member's cell and surroundings, and gives each an order."""

    name = "llm-team"

    def answer(self, situations: list[Situation], world: World, index: int) -> list[str]:
        squads = [situations[start : start + SQUAD] for start in range(0, len(situations), SQUAD)]
        briefings = [("planner", self._briefing(squad, world, index)) for squad in squads]
        plans = _consult(briefings, world, index)
        questions = {
            member.agent: f"Your planner says: {_order(plan, member.agent)}\n" + member.question
            for squad, plan in zip(squads, plans, strict=True)
            for member in squad
        }
        return self._ask(questions, world, index)

    def _briefing(self, squad: list[Situation], world: World, index: int) -> Messages:
        cells = world.agents.raw[Position][world.agents.find(index, [m.agent for m in squad])]
        reports = [
            f"Agent {member.agent}, at ({cell['x']}, {cell['y']}), sees:\n{member.surroundings}"
            for member, cell in zip(squad, cells, strict=True)
        ]
        rules = (
            "You plan for a team of agents in a grid world, where x grows to the east and y to the "
            f"north. Each agent has been told: {self.wording.rules(self.settings.goal)}"
        )
        request = (
            f"Give each agent a short order for the next {self.settings.every} ticks, one a line, "
            f'such as "Agent {squad[0].agent}: go 3 east and drink". They do not know coordinates.'
        )
        return [_turn("system", rules), _turn("user", "\n\n".join([*reports, request]))]


def _consult(questions: list[tuple[str, Messages]], world: World, index: int) -> list[str]:
    conversation = world.service(Conversations).of(index)
    return [reply.content for reply in conversation.ask(questions, tick=int(world.tick[index]))]


def _order(plan: str, agent: int) -> str:
    """The agent's own line of the plan, or all of the plan if it has no lines for agents."""
    plan = without_thoughts(plan)
    orders = dict(re.findall(r"(?im)^[^\w\n]*(?:\d+\. \W{0,4})?agent (\d+)[^\w\n]*(.*)", plan))
    order = orders.get(str(agent), "") if orders else plan
    return " ".join(order.split())[:MAX_ORDER] or "decide for yourself."


def _turn(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}
