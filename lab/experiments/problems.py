"""Reads a benchmark's problems from JSON Lines."""

import json
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...engine.errors import TerrariumError
from ...engine.random import MAX_SEED

Problem = dict[str, Any]

MAX_FILE_BYTES = 250_000_000


def is_world(problem: Problem) -> bool:
    """A data set of questions may well have a field called "scenario" too."""
    return "problem" not in problem


def read_problems(path: Path, keys: Mapping[str, str], needed: Collection[str]) -> list[Problem]:
    """With the data set's own fields, which `keys` names, under the standard names too.

    `needed` are the fields that a question cannot do without. The id defaults to the position.
    """
    problems: list[Problem] = []
    lines_by_id: dict[str, int] = {}
    for number, record in _records(path):
        where = f"{path}:{number}"
        for own in keys.values():
            if own not in record:
                raise _missing(where, own, record)
        mapped = {standard: record[own] for standard, own in keys.items()}
        problem = {"id": len(problems) + 1, **record, **mapped}
        if is_world(problem) and "scenario" in problem:
            _check_world(where, problem)
        else:
            for name in (*needed, *keys):
                if _is_empty(problem.get(name)):
                    raise _missing(where, keys.get(name, name), record)
        if (first := lines_by_id.setdefault(str(problem["id"]), number)) != number:
            raise TerrariumError(
                f"{where}: the id {problem['id']!r:.80} is on line {first} too. Change one of them."
            )
        if problems and is_world(problem) != is_world(problems[0]):
            raise TerrariumError(f"{where}: worlds and questions are mixed. Give each a file.")
        problems.append(problem)
    if not problems:
        raise TerrariumError(f"{path}: there are no problems in it. Write one JSON object a line.")
    return problems


def first_scenario(path: Path) -> str | None:
    """That of the first problem, if it is a world under the standard names."""
    _, record = next(_records(path), (0, {}))
    name = record.get("scenario") if is_world(record) and "seed" in record else None
    return name if isinstance(name, str) else None


def _records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TerrariumError(f"{path}: the limit is {MAX_FILE_BYTES:,} bytes. Split the file.")
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield number, _parse(f"{path}:{number}", line)
    except OSError as error:
        raise TerrariumError(f"{path}: cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise TerrariumError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from error


def _parse(where: str, line: str) -> dict[str, Any]:
    form = "JSON Lines has one whole {…} object on each line, with no brackets or commas between."
    try:
        record = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        cause = str(error)
        if isinstance(error, json.JSONDecodeError):
            cause = f"this is not valid JSON. {error.msg}, column {error.colno}"
        hint = "Save it as UTF-8." if "\0" in line else form
        raise TerrariumError(f"{where}: {cause}:\n    {line.strip()[:120]}\n{hint}") from None
    if not isinstance(record, dict):
        raise TerrariumError(f"{where}: this is not an object. {form}")
    return record


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"the field {name!r} is given twice")
        fields[name] = value
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _is_empty(value: Any) -> bool:
    """Data frames write an empty cell as null or NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _missing(where: str, name: str, record: dict[str, Any]) -> TerrariumError:
    has = (
        ", ".join(repr(field) for field, value in record.items() if not _is_empty(value)) or "none"
    )
    return TerrariumError(
        f"{where}: the field {name!r} is missing; the line has {has:.200}. Add it, or name the "
        "data set's own field in register_benchmark(normalization_keys=…)."
    )


def _check_world(where: str, problem: Problem) -> None:
    for name in ("ticks", "group"):
        if _is_empty(problem.get(name, 0)):
            del problem[name]
    for name in ("scenario", "group"):
        if not isinstance(problem.get(name, ""), str):
            raise TerrariumError(f'{where}: "{name}" must be a name in quotes.')
    if "seed" not in problem:
        raise _missing(where, "seed", problem)
    for name in ("seed", "ticks"):
        value = problem.get(name, 0)
        if isinstance(value, float) and value.is_integer():  # as data frames write them
            value = problem[name] = int(value)
        if type(value) is not int or not 0 <= value <= MAX_SEED:
            raise TerrariumError(
                f'{where}: "{name}" must be a whole number from 0 to {MAX_SEED}, not {value!r:.40}.'
            )
