"""Where a language model is served, and the key that must not be written anywhere."""

import os
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from ....engine.errors import TerrariumError

HIDDEN = "[key]"
SHORT_KEY = 8  # characters; a shorter one, such as "none", is also found inside ordinary words


class LanguageModelError(TerrariumError):
    """A question got no reply."""


class ServerUnavailable(LanguageModelError):
    """No other question would get one either."""


@dataclass(frozen=True)
class Endpoint:
    url: str = ""
    key: str = field(default="", repr=False)

    @classmethod
    def find(cls, url: str | None = None, key: str | None = None) -> Self:
        """What was given, or else what the environment says. The `url` is empty if neither does."""
        usual = os.environ.get("OPENAI_BASE_URL", "").strip().rstrip("/")
        url = (url or usual).strip().rstrip("/")
        key = key or os.environ.get("TERRARIUM_API_KEY")
        if not key and url and url == usual:  # that key is no business of any other server
            key = os.environ.get("OPENAI_API_KEY")
        return cls(url, (key or "").strip())

    def check(self) -> None:
        """Its messages never quote the URL or the key, either of which may hold a secret."""
        if not self.url:
            raise ServerUnavailable(
                "No language-model server was given. Set OPENAI_BASE_URL, such as "
                "http://127.0.0.1:8000/v1, or pass --endpoint to `terrarium bench`."
            )
        try:
            parts = urlsplit(self.url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not (sound and re.fullmatch(r"[^\s\x00-\x1f\x7f@?#]+", self.url)):
            raise ServerUnavailable(
                "The endpoint must look like http://127.0.0.1:8000/v1, with no password or query. "
                "A key goes in TERRARIUM_API_KEY."
            )
        if not re.fullmatch(r"[!#-&(-\[\]-~]*", self.key):
            raise ServerUnavailable(
                "The API key has a space, a quote, a backslash or a character outside ASCII. "
                "Copy it again."
            )

    def hide_key(self, text: str) -> str:
        """Servers quote the key in their errors."""
        if len(self.key) >= SHORT_KEY:
            return text.replace(self.key, HIDDEN)
        return re.sub(rf"(?<!\w){re.escape(self.key)}(?!\w)", HIDDEN, text) if self.key else text
