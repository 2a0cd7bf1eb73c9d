"""Agent systems: whatever turns a problem into an answer, usually by way of language models."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from ...engine.blueprint import Blueprint
from ...engine.errors import TerrariumError, unknown
from ...engine.offers import EVERYWHERE, offer
from ...engine.world import World
from ...systems.policy.base import Policy
from ...systems.policy.language.agents import PlannedTeam, SingleAgent, Situation, TextPolicy
from ...systems.policy.language.conversation import Conversation, Conversations
from ...systems.policy.language.endpoint import Endpoint
from ...systems.policy.language.server import Messages, Reply
from ...systems.policy.language.settings import LanguageSettings
from ...systems.policy.language.wording import without_thoughts
from .problems import Problem
from .user_code import awaited

CATEGORY = "agent system"  # in a blueprint's registry

SystemMaker = Callable[[str, dict[str, Any]], "AgentSystem"]


@dataclass(frozen=True)
class NodeReply(Reply):
    name: str


class AgentNode:
    """A named worker: a model, by default `llm.model`, with a standing prompt."""

    def __init__(self, name: str, model_name: str | None = None, prompt: str = "") -> None:
        self.name = name
        self.model_name = model_name
        self.prompt = prompt

    def __call__(self, message: str | Messages) -> NodeReply:
        """The reply to some text, or to a list of {"role", "content"} turns."""
        turns = [{"role": "user", "content": message}] if isinstance(message, str) else message
        opening = [{"role": "system", "content": self.prompt}] if self.prompt else []
        conversation = Conversation.current(from_any_thread=True) or Conversation(
            LanguageSettings(), Endpoint.find()
        )
        (reply,) = conversation.ask([(self.name, [*opening, *turns])], self.model_name)
        return NodeReply(**asdict(reply), name=self.name)


class AgentSystem:
    """Subclass it and write `run_agent`. One instance is given every problem of a benchmark."""

    def __init__(self, name: str = "", config: Mapping[str, Any] | None = None) -> None:
        self.name = name or type(self).__name__
        self.config = dict(config or {})

    def run_agent(self, problem: Problem) -> Any:
        """Return {"messages": […], "final_answer": …}. It may be `async`."""
        raise NotImplementedError(f"{type(self).__name__} has no run_agent(problem)")

    def policy(self, settings: LanguageSettings) -> Policy:
        """What plays a world. By default, each agent's decision is a problem for `run_agent`."""
        return _Delegating(self, settings)


class AgentSystemRegistry:
    """In a mod's file or its `setup`, it registers with that mod; elsewhere, with the process."""

    @staticmethod
    def register(name: str, cls: type[AgentSystem], **config: Any) -> None:
        """`config` is the default for the system's own."""
        if not callable(getattr(cls, "run_agent", None)) or not isinstance(cls, type):
            raise TerrariumError(f"The system {name!r} must be a subclass of AgentSystem.")
        if name in BUILT_IN:
            raise TerrariumError(f"The {CATEGORY} name {name!r} is taken. Choose another.")
        offer(CATEGORY, name, partial(_configured, cls, config))

    @staticmethod
    def unregister(name: str) -> None:
        """Free a name that was registered outside any mod, so that a cell can be run again."""
        EVERYWHERE.pop((CATEGORY, name), None)

    @staticmethod
    def get(name: str, config: Mapping[str, Any] | None = None) -> AgentSystem:
        """A new instance of a system that is built in, or was registered outside any mod."""
        offered = {
            key: thing for (category, key), thing in EVERYWHERE.items() if category == CATEGORY
        }
        makers = BUILT_IN | offered
        if name not in makers:
            raise unknown(CATEGORY, name, makers)
        return makers[name](name, dict(config or {}))


def system_makers(blueprint: Blueprint) -> dict[str, SystemMaker]:
    """The built-in systems and the registered ones, by name."""
    registered = blueprint.registry.get(CATEGORY, {})
    for name in registered.keys() & blueprint.registry["policy"].keys():
        raise TerrariumError(f"{name!r} names both a policy and an {CATEGORY}. Rename one.")
    return BUILT_IN | registered


def consult(system: AgentSystem, problem: Problem) -> dict[str, Any]:
    """What `run_agent` returns, awaited if need be, and checked."""
    result = awaited(system.run_agent(problem))
    if not isinstance(result, Mapping) or "final_answer" not in result:
        raise TerrariumError(
            f'run_agent of {system.name!r} must return {{"messages": […], "final_answer": …}}, '
            f"but gave a {type(result).__name__} with no final_answer."
        )
    return {**result, "messages": result.get("messages") or []}


def _configured(
    cls: type[AgentSystem], defaults: dict[str, Any], name: str, config: dict[str, Any]
) -> AgentSystem:
    return cls(name, defaults | config)


class _Delegating(TextPolicy):
    def __init__(self, system: AgentSystem, settings: LanguageSettings) -> None:
        super().__init__(settings)
        self._system = system

    @property
    def name(self) -> str:
        return self._system.name

    def answer(self, situations: list[Situation], world: World, index: int) -> list[str]:
        tick, rules = int(world.tick[index]), self.wording.rules(self.settings.goal)
        answers = []
        for each in situations:
            problem = {
                "id": f"agent {each.agent}, tick {tick}",
                "problem": f"{rules}\n{each.question}",
                "actions": each.allowed,
            }
            result = consult(self._system, problem)
            world.service(Conversations).of(index).messages.extend(result["messages"])
            answers.append(str(result["final_answer"]))
        return answers


_ANSWER_LAST = 'End with a line of the form "Answer: …" that holds only the answer.'


class _Single(AgentSystem):
    """One model answers by itself."""

    def run_agent(self, problem: Problem) -> dict[str, Any]:
        solver = AgentNode("solver", self.config.get("model_name"), f"Solve it. {_ANSWER_LAST}")
        reply = solver(str(problem["problem"]))
        return {"messages": [reply], "final_answer": _last_answer(reply.content)}

    def policy(self, settings: LanguageSettings) -> Policy:
        return SingleAgent(self._with_model(settings))

    def _with_model(self, settings: LanguageSettings) -> LanguageSettings:
        return settings.model_copy(update={"model": self.config.get("model_name", settings.model)})


class _Team(_Single):
    """A planner lays out the steps, and a solver follows them."""

    def run_agent(self, problem: Problem) -> dict[str, Any]:
        model = self.config.get("model_name")
        planner = AgentNode(
            "planner", model, "List the steps that solve it. Do not carry them out."
        )
        solver = AgentNode("solver", model, f"Solve it by following the plan. {_ANSWER_LAST}")
        plan = planner(str(problem["problem"]))
        reply = solver(f"{problem['problem']}\n\nThe plan:\n{without_thoughts(plan.content)}")
        return {"messages": [plan, reply], "final_answer": _last_answer(reply.content)}

    def policy(self, settings: LanguageSettings) -> Policy:
        return PlannedTeam(self._with_model(settings))


def _last_answer(reply: str) -> str:
    """What follows the last "Answer:", or with none, the whole reply."""
    return re.split(r"(?i)\banswer\**:", without_thoughts(reply))[-1].strip("*` \t\r\n")


BUILT_IN: dict[str, SystemMaker] = {SingleAgent.name: _Single, PlannedTeam.name: _Team}
