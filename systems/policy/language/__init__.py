"""Agents driven by a language model on any OpenAI-compatible server."""

from functools import partial

from ....engine.mod import Mod
from .agents import PlannedTeam, SingleAgent
from .conversation import Conversations
from .settings import LanguageSettings


def setup(mod: Mod) -> None:
    settings = mod.add_settings("llm", LanguageSettings)
    mod.add_service(Conversations)
    for policy in (SingleAgent, PlannedTeam):
        mod.add_policy(policy.name, partial(policy, settings))
