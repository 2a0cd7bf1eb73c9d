"""Reads a scenario's files and overrides, and lays them over one another."""

import copy
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.errors import TerrariumError, suggest

BUNDLED = Path(__file__).parent
MAX_FILE_BYTES = 40_000_000  # room for the largest map
MAX_EXTENDS = 32
MAX_DEPTH = 16

Key = tuple[str | int, ...]

# An unclosed string matches as far as it goes, so that scanning invalid TOML stays linear.
_STRING_OR_COMMENT = "|".join((
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}',
    r"'''(?:[^']++|'(?!''))*+'{0,5}",
    r'"(?:[^"\\\n]++|\\.)*+"?',
    r"'[^'\n]*+'?",
    r"#[^\n]*",
))  # fmt: skip
_DEEP_KEY = re.compile(rf"(?:\.[^.,=\n]++){{{MAX_DEPTH}}}")
_TOKEN = re.compile(rf"{_STRING_OR_COMMENT}|[\[\]{{}}=\n]", re.DOTALL)
_BARE_WORD = re.compile(rf"{_STRING_OR_COMMENT}|([\w\u0300-\u036f-]+)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Document:
    """One file, or one set of overrides."""

    label: str  # what messages call it
    data: dict[str, Any]
    folder: Path = Path()  # what its paths are relative to
    text: str = ""
    bundled: str = ""  # its name, if it ships with Terrarium
    opens_files: bool = True  # whether a `FromFile` setting in it may be a path

    def depth_of(self, key: Key) -> int:
        """How many leading parts of `key` it has."""
        value: Any = self.data
        for depth, part in enumerate(key):
            listed = isinstance(value, list) and isinstance(part, int) and part < len(value)
            if not (listed or (isinstance(value, dict) and part in value)):
                return depth
            value = value[part]
        return len(key)

    def has(self, *key: str | int) -> bool:
        return self.depth_of(key) == len(key)


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.toml"))


def read_chain(source: str | Path) -> list[Document]:
    """A scenario's file and those it extends, the most distant first."""
    chain: list[Document] = []
    paths: list[Path] = []
    where, folder = "", Path()
    while True:
        path = _find(source, folder, where)
        if path.resolve() in paths:
            circle = " extends ".join([*(document.label for document in chain), str(source)])
            raise TerrariumError(f"{where}these files extend each other in a circle: {circle}.")
        if len(chain) > MAX_EXTENDS:
            raise TerrariumError(f"{where}`extends` may be at most {MAX_EXTENDS} files deep.")
        paths.append(path.resolve())
        chain.append(document := _read(path))
        if "extends" not in document.data:
            return chain[::-1]
        source, folder = document.data["extends"], path.parent
        where = f"{document.label}:{key_lines(document.text).get(('extends',), 1)}: extends: "
        if not isinstance(source, str):
            raise TerrariumError(f'{where}expected one name or path, such as "survival".')


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    """From `KEY=VALUE` strings. A value is TOML, or else taken as text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (equals and key.strip()):
            raise TerrariumError(f"--set {assignment}: expected KEY=VALUE, such as food.count=120.")
        try:
            (value,) = tomllib.loads(f"value = {text}").values()
        except (ValueError, RecursionError):
            value = text.strip()
        overrides[key.strip()] = value
    return overrides


def override_document(key: str, value: Any, label: str = "--set") -> Document:
    try:
        parts = _parse_key(_with_names_quoted(key))
    except (ValueError, RecursionError, StopIteration):
        parts = tuple(key.split("."))  # a name with a space in it, say
    value = _plain(value)
    for part in reversed(parts):
        value = {part: value}
    return Document(label, value)


def merge(documents: list[Document]) -> dict[str, Any]:
    """Later documents win. Tables merge key by key, and anything else is replaced."""
    merged: dict[str, Any] = {}
    for document in documents:
        _drop_displaced(merged, document)
        _lay_over(merged, document.data)
    return merged


def flatten(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested tables as (dotted key, value)."""
    for name, value in data.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def key_lines(text: str) -> dict[Key, int]:
    """The line on which each table and key of valid TOML starts. `tomllib` keeps no positions."""
    lines: dict[Key, int] = {}
    repeats: dict[Key, int] = {}
    table: Key = ()
    start, depth, line, assigning = 0, 0, 1, False
    for token in _TOKEN.finditer(text):
        mark = token[0]
        key: Key = ()
        if mark == "=" and not assigning:
            key, assigning = table + _parse_key(text[start : token.start()]), True
        elif mark in ("[", "{"):
            depth += 1
        elif mark in ("]", "}"):
            depth -= 1
            if depth == 0 and not assigning:
                header = text[start : token.end()].strip()
                table = _parse_key(header.strip("[]"))
                if header.startswith("[["):
                    repeats[table] = repeats.get(table, -1) + 1
                for listed, index in repeats.items():
                    if table[: len(listed)] == listed:
                        table = (*listed, index, *table[len(listed) :])
                key = table
        elif mark == "\n" and depth == 0:
            start, assigning = token.end(), False
        for length in range(1, len(key) + 1):
            lines.setdefault(key[:length], line)
        line += mark.count("\n")
    return lines


def _parse_key(text: str) -> tuple[str, ...]:
    parts, value = [], tomllib.loads(f"{text} = 0")
    while isinstance(value, dict):
        name, value = next(iter(value.items()))
        parts.append(name)
    return tuple(parts)


def _find(source: str | Path, folder: Path, where: str) -> Path:
    if isinstance(source, str) and source in bundled_names():
        return BUNDLED / f"{source}.toml"
    try:
        path = folder / Path(source).expanduser()
        if path.is_file():
            return path
        nearby = [str(path.with_name(file.name)) for file in path.parent.glob("*.toml")]
    except (OSError, ValueError, RuntimeError):  # no file can have such a name
        nearby = []
    raise TerrariumError(
        f"{where}{str(source)!r} is neither a bundled scenario nor a file. "
        + suggest(source, [*bundled_names(), *nearby])
    )


def _read(path: Path) -> Document:
    bundled = path.stem if path.parent == BUNDLED else ""
    label = path.name if bundled else str(path)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TerrariumError(f"{label}: a scenario may be at most {MAX_FILE_BYTES:,} bytes.")
        text = _with_names_quoted(path.read_text("utf-8-sig"))
        if not text.strip():
            raise TerrariumError(f"{label}: the file is empty. `terrarium new` writes a starter.")
        # `tomllib` takes quadratic time over a long dotted key.
        if _DEEP_KEY.search(re.sub(_STRING_OR_COMMENT, "_", text, flags=re.DOTALL)):
            raise RecursionError
        return Document(label, _plain(tomllib.loads(text)), path.parent, text, bundled)
    except OSError as error:
        raise TerrariumError(f"{label}: cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise TerrariumError(f"{label}: this is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise TerrariumError(f"{label}: nested over {MAX_DEPTH} levels deep.") from error
    except ValueError as error:
        raise TerrariumError(_syntax_message(label, text, error)) from error


def _with_names_quoted(text: str) -> str:
    """TOML wants quotes round a key with letters outside ASCII. People leave them off."""

    def quoted(token: re.Match[str]) -> str:
        return f'"{token[1]}"' if token[1] and not token[1].isascii() else token[0]

    return text if text.isascii() else _BARE_WORD.sub(quoted, text)


def _syntax_message(label: str, text: str, error: ValueError) -> str:
    found = re.search(r"at line (\d+), column", str(error))
    lines = text.split("\n")
    number = int(found[1]) if found else len(lines)
    line = lines[number - 1].strip()[:120]
    if "\0" in text:
        hint = "Save it as UTF-8."
    elif re.search("[“”‘’„]", line):  # noqa: RUF001
        hint = 'Use straight quotes (").'
    elif "\xa0" in lines[number - 1]:
        hint = "The line has a non-breaking space: retype its spaces."
    elif line.startswith("```"):
        hint = "Remove the ``` lines that came with the copied text."
    elif re.search(r"=\s*\d+,\d", line):
        hint = "Write numbers with a decimal point and no commas."
    else:
        hint = "Text needs quotes, `true` and `false` are lower case, and a key is given only once."
    return f"{label}:{number}: this is not valid TOML: {error}\n    {line}\n{hint}"


def _plain(value: Any, depth: int = 0) -> Any:
    """A copy with Python users' tuples, paths and NumPy numbers as TOML would give them."""
    if depth > MAX_DEPTH:
        raise TerrariumError(f"A scenario may be nested at most {MAX_DEPTH} levels deep.")
    if isinstance(value, Mapping):
        return {str(name): _plain(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def _lay_over(below: dict[str, Any], above: dict[str, Any]) -> None:
    for name, value in above.items():
        if isinstance(value, dict) and isinstance(below.get(name), dict):
            _lay_over(below[name], value)
        else:
            below[name] = copy.deepcopy(value)


def _drop_displaced(inherited: dict[str, Any], document: Document) -> None:
    """Remove the inherited settings that a map, or another way of placing a group, replaces."""

    def table(data: Any, name: str) -> dict[str, Any]:
        found = data.get(name) if isinstance(data, dict) else None
        return found if isinstance(found, dict) else {}

    groups, own_groups = table(inherited, "agents"), table(document.data, "agents")
    for name in own_groups:
        for given, displaced in (("symbol", "count"), ("count", "symbol")):
            if document.has("agents", name, given):
                table(groups, name).pop(displaced, None)
    if document.has("world", "map"):
        for name in ("size", "rough", "lakes"):
            table(inherited, "world").pop(name, None)
        table(inherited, "food").pop("count", None)
        if any(document.has("agents", name, "symbol") for name in own_groups):
            for name in groups.keys() - own_groups.keys():
                if "symbol" not in table(groups, name):
                    del groups[name]
