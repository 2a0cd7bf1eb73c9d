"""One request to an OpenAI-compatible server."""

import contextlib
import functools
import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from pydantic import AliasPath, BaseModel, ConfigDict, Field, ValidationError

from .endpoint import Endpoint, LanguageModelError, ServerUnavailable
from .settings import LanguageSettings

if TYPE_CHECKING:
    import openai

Messages = list[dict[str, str]]

MAX_RESPONSE_BYTES = 4_000_000
MAX_QUOTE = 300  # characters of a server's text in an error message
NO_KEY = "none"  # given no key at all, the client would take OPENAI_API_KEY or refuse to start

_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_ABOUT_THE_QUESTION = (400, 413, 422)  # such as one that is too long
_KEY_ADVICE = "Put this server's key in TERRARIUM_API_KEY."
_ADVICE = {
    401: _KEY_ADVICE,
    403: _KEY_ADVICE,
    404: "Check llm.model, and the endpoint's path, which usually ends in /v1.",
}


@dataclass(frozen=True)
class Reply:
    content: str
    prompt_tokens: int  # as the server counted them; 0 if it did not
    completion_tokens: int
    seconds: float


class Setback(Exception):
    """A failure that another try may mend, not before `wait` seconds."""

    def __init__(self, cause: str, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.wait = wait


class _Completion(BaseModel):
    """The parts of a response that are used. The client itself would accept any JSON."""

    model_config = ConfigDict(defer_build=True)

    message: dict[str, Any] = Field(validation_alias=AliasPath("choices", 0, "message"))
    asked: int | None = Field(None, validation_alias=AliasPath("usage", "prompt_tokens"))
    answered: int | None = Field(None, validation_alias=AliasPath("usage", "completion_tokens"))


def request(
    endpoint: Endpoint, settings: LanguageSettings, model: str, messages: Messages
) -> Reply:
    """Ask once. Errors are raised without their causes, which may hold the key."""
    client = _client(endpoint)
    import openai

    options = settings.model_dump(include={"max_tokens", "temperature"}, exclude_none=True)
    create: Any = client.chat.completions.with_streaming_response.create
    too_slow = Setback(f"no reply within {settings.timeout:g} s (llm.timeout)")
    body, start = bytearray(), time.perf_counter()
    try:
        with create(model=model, messages=messages, timeout=settings.timeout, **options) as stream:
            # The client's timeout is for each read, so it never stops a reply that trickles in.
            for chunk in stream.iter_bytes():
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    raise Setback(f"a response of over {MAX_RESPONSE_BYTES:,} bytes")
                if time.perf_counter() - start > settings.timeout:
                    raise too_slow
    except Setback:
        raise
    except openai.APIStatusError as error:
        raise _refusal(endpoint, error) from None
    except Exception as error:  # while the body is read, the client lets its transport's through
        if time.perf_counter() - start >= settings.timeout:
            raise too_slow from None
        raise Setback(_quote(endpoint, str(error.__cause__ or error))) from None
    seconds = time.perf_counter() - start
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError:
        text = _quote(endpoint, body.decode(errors="replace"))
        raise Setback(f"a response that is not a chat completion: {text}") from None
    content = completion.message.get("content")
    text = content if isinstance(content, str) else ""  # a refusal or a tool call has none
    return Reply(text, completion.asked or 0, completion.answered or 0, seconds)


def check_ready(endpoint: Endpoint, model: str) -> None:
    """Raise for whatever would stop a request from being sent. It contacts nothing."""
    _client(endpoint)
    if not model:
        raise ServerUnavailable("No model was named. Add --set llm.model=NAME.")


@functools.lru_cache(maxsize=8)
def _client(endpoint: Endpoint) -> "openai.OpenAI":
    endpoint.check()
    try:
        import openai
    except ImportError:
        raise ServerUnavailable(
            "Language-model agents need the openai package: install Terrarium's `llm` extra."
        ) from None
    return openai.OpenAI(
        base_url=endpoint.url,
        api_key=endpoint.key or NO_KEY,
        max_retries=0,  # `Conversation` retries, so that each try counts towards its cap
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
    )


def _refusal(endpoint: Endpoint, error: "openai.APIStatusError") -> Exception:
    status = error.status_code
    cause = f"HTTP {status}: {_quote(endpoint, error.response.text)}"
    if status in _PASSING or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        with contextlib.suppress(ValueError):
            return Setback(cause, float(error.response.headers.get("retry-after", "")))
        return Setback(cause)
    kind = LanguageModelError if status in _ABOUT_THE_QUESTION else ServerUnavailable
    return kind(f"{endpoint.url} refused a request with {cause} {_ADVICE.get(status, '')}".strip())


def _quote(endpoint: Endpoint, text: str) -> str:
    return " ".join(endpoint.hide_key(text).split())[:MAX_QUOTE]
