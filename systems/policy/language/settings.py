"""The `[llm]` section. It has no endpoint or key, since scenarios and replays get passed around."""

from typing import Annotated

from pydantic import Field

from ....engine.settings import Settings


class LanguageSettings(Settings):
    """How language-model agents are asked."""

    model: str = ""
    """The model's name on the server."""
    goal: str = "Stay alive for as long as you can, by keeping fed and hydrated."
    """What the agents are told to do."""
    every: Annotated[int, Field(ge=1, le=1000)] = 10
    """Ticks between the questions to an agent. Its reply may have an action for each."""
    timeout: Annotated[float, Field(gt=0, le=3600)] = 60.0
    """Seconds to wait for a reply."""
    retries: Annotated[int, Field(ge=0, le=10)] = 3
    """Further tries after a timeout, a lost connection, a 429, a 5xx or an unreadable response."""
    max_calls: Annotated[int, Field(ge=1)] = 10_000
    """Requests allowed for one world or question, retries included. One more is an error."""
    parallel: Annotated[int, Field(ge=1, le=256)] = 4
    """How many agents are asked at once."""
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    """The longest reply. Left out, the server decides."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """The sampling temperature. Left out, the server decides."""
