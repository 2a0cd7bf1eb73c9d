"""The calls of one run: retried, capped, counted and kept."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict
from typing import Any, Self

from ....engine.world import World
from .endpoint import Endpoint, LanguageModelError, ServerUnavailable
from .server import Messages, Reply, Setback, check_ready, request
from .settings import LanguageSettings

FIRST_PAUSE = 0.5  # seconds before a retry; it doubles each time
LONGEST_PAUSE = 60.0

_current: ContextVar["Conversation | None"] = ContextVar("conversation", default=None)
_open: list["Conversation"] = []


class Conversation:
    """Everything said to a server for one world or one question."""

    def __init__(self, settings: LanguageSettings, endpoint: Endpoint) -> None:
        self.settings = settings
        self.endpoint = endpoint
        self.transcript: list[dict[str, Any]] = []  # an entry per reply
        self.messages: list[Any] = []  # what an agent system says passed between its workers
        self.requests = 0
        self.invalid = 0  # replies that named no allowed action
        self.failure: LanguageModelError | None = None  # kept, in case the caller swallows it
        self._lock = threading.Lock()

    @staticmethod
    def current(*, from_any_thread: bool = False) -> "Conversation | None":
        """A thread that a user's system starts does not inherit it, so may ask for the only one."""
        return _current.get() or (_open[0] if from_any_thread and len(_open) == 1 else None)

    @contextmanager
    def open(self) -> Iterator[Self]:
        """Make it the one that nodes and policies speak through."""
        token = _current.set(self)
        _open.append(self)
        try:
            yield self
        finally:
            _open.remove(self)
            _current.reset(token)

    def ask(
        self, questions: Sequence[tuple[str, Messages]], model: str | None = None, **notes: Any
    ) -> list[Reply]:
        """A reply to each (speaker, messages), in order. `notes` go into the transcript."""
        model = model or self.settings.model
        abandoned = threading.Event()

        def ask_one(index: int) -> tuple[int, Reply]:
            return index, self._persist(model, questions[index][1], abandoned)

        replies: dict[int, Reply] = {}
        try:
            check_ready(self.endpoint, model)
            with _spread(min(self.settings.parallel, len(questions))) as spread:
                replies.update(spread(ask_one, range(len(questions))))
        except LanguageModelError as error:
            if not isinstance(self.failure, ServerUnavailable):
                self.failure = error
            raise
        finally:
            abandoned.set()
            for index, reply in sorted(replies.items()):
                speaker, messages = questions[index]
                asked = {"name": speaker, **notes, "prompt": messages[-1]["content"]}
                self.transcript.append(asked | asdict(reply))
        return [replies[index] for index in range(len(questions))]

    def usage(self) -> dict[str, float]:
        """Empty if nothing was asked. The latency is the mean, in seconds."""
        if not (self.requests or self.invalid):
            return {}
        asked, answered, seconds = (
            sum(entry[name] for entry in self.transcript)
            for name in ("prompt_tokens", "completion_tokens", "seconds")
        )
        return {
            "llm_requests": self.requests,
            "llm_replies": len(self.transcript),
            "llm_invalid": self.invalid,
            "llm_prompt_tokens": asked,
            "llm_completion_tokens": answered,
            "llm_latency": seconds / max(len(self.transcript), 1),
        }

    def _persist(self, model: str, messages: Messages, abandoned: threading.Event) -> Reply:
        settings, tries = self.settings, 0
        while True:
            self._count_request()
            tries += 1
            try:
                return request(self.endpoint, settings, model, messages)
            except Setback as setback:
                pause = min(LONGEST_PAUSE, max(FIRST_PAUSE * 2 ** (tries - 1), setback.wait))
                spent = tries > settings.retries or self.requests >= settings.max_calls
                if spent or abandoned.wait(pause):
                    raise ServerUnavailable(
                        f"{self.endpoint.url} gave no reply in {tries} "
                        f"{'try' if tries == 1 else 'tries'}. The last failure: {setback}"
                    ) from None

    def _count_request(self) -> None:
        with self._lock:
            if self.requests >= self.settings.max_calls:
                raise LanguageModelError(
                    f"The run reached its cap of {self.settings.max_calls:,} requests. "
                    "Raise llm.max_calls, or ask less often with a higher llm.every."
                )
            self.requests += 1


def add_usages(usages: Sequence[dict[str, float]]) -> dict[str, float]:
    """That of several conversations together."""
    used = [usage for usage in usages if usage]
    if not used:
        return {}
    total = {name: sum(usage[name] for usage in used) for name in used[0]}
    seconds = sum(usage["llm_latency"] * usage["llm_replies"] for usage in used)
    return total | {"llm_latency": seconds / max(total["llm_replies"], 1)}


class Conversations:
    """A service: the conversation of each world's present episode, whichever groups share it."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._by_world: dict[int, tuple[int, Conversation]] = {}

    def of(self, index: int) -> Conversation:
        if current := Conversation.current():
            return current
        epoch = int(self._world.epochs[index])
        if index not in self._by_world or self._by_world[index][0] != epoch:
            settings = self._world.blueprint.settings["llm"]
            self._by_world[index] = epoch, Conversation(settings, Endpoint.find())
        return self._by_world[index][1]


@contextmanager
def _spread(threads: int) -> Iterator[Any]:
    """A `map` over threads that an error or Ctrl-C does not wait for."""
    if threads <= 1:
        yield map
    else:
        from multiprocessing.pool import ThreadPool

        with ThreadPool(threads) as pool:
            yield pool.imap_unordered
