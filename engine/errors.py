"""Errors that are the user's to mend, and so are shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class TerrariumError(Exception):
    """Bad input. The message says where, what, and how to mend it."""


class ModError(TerrariumError):
    """A mod raised. The message carries the mod's own frames; `__cause__` is the original."""


def suggest(name: object, options: Iterable[str]) -> str:
    """A sentence offering the nearest valid name, or all of them when none is near."""
    by_lowercase = {option.lower(): option for option in options}
    near = get_close_matches(str(name).lower(), by_lowercase, n=1)
    if near:
        return f"Did you mean {by_lowercase[near[0]]!r}?"
    return (
        f"Choose from: {', '.join(by_lowercase.values())}." if by_lowercase else "There are none."
    )


def unknown(what: str, name: object, options: Iterable[str]) -> TerrariumError:
    """The error for a name that is not among `options`."""
    return TerrariumError(f"There is no {what} named {name!r}. {suggest(name, options)}")
