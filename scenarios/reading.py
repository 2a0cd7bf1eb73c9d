"""Validates a scenario's sections, and gathers every mistake with the place it was made."""

import json
import re
import typing
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ..engine.errors import TerrariumError, suggest
from ..engine.settings import FromFile, Settings
from .documents import Document, Key, key_lines, merge

Model = TypeVar("Model", bound=Settings)

MAX_REPORTED = 50
_NO_VALUE = object()
_EXPECTED = {
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text in quotes",
    "bool_type": "true or false",
    "list_type": "a list in square brackets",
    "dict_type": "a table",
    "model_type": "a table of settings",
    "finite_number": "a finite number",
    "greater_than_equal": "at least {ge:,.10g}",
    "greater_than": "more than {gt:,.10g}",
    "less_than_equal": "at most {le:,.10g}",
    "less_than": "less than {lt:,.10g}",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
    "value_error": "{error}",
}


class ScenarioError(TerrariumError):
    """A scenario has mistakes; the message lists them all."""


class Unreadable(ScenarioError):
    """Stops a mod's setup when its settings are too wrong to give it any."""


class Reader:
    """The settings source that mods are given. A wrong key is noted, and its default used."""

    def __init__(self, documents: list[Document]) -> None:
        self.documents = documents
        self.data = merge(documents)
        self.sections: dict[str, type[Settings]] = {}
        self.group_models: list[type[Settings]] = []
        self.resolved: dict[str, Any] = {}  # the data with every default filled in
        self.groups: dict[str, dict[str, Any]] = {}
        self._problems: dict[str, tuple[int, int]] = {}  # message -> its place in the order
        self._strays: dict[Key, list[str]] = {}
        self._lines = cache(key_lines)

    def section(self, name: str, model: type[Model]) -> Model:
        self.sections[name] = model
        settings = self.validate(model, self.data.get(name, {}), (name,))
        self.resolved[name] = dump(settings)
        return settings

    def per_group(self, model: type[Model]) -> dict[str, Model]:
        self.group_models.append(model)
        found = {}
        for name, table in self.groups.items():
            own = {key: value for key, value in table.items() if key in model.model_fields}
            found[name] = self.validate(model, own, ("agents", name))
            self.resolved.setdefault("agents", {}).setdefault(name, {}).update(dump(found[name]))
        return found

    def validate(self, model: type[Model], data: Any, key: Key) -> Model:
        if isinstance(data, dict):
            data = self._with_files_read(model, data, key)
        try:
            return model.model_validate(data)
        except ValidationError as error:
            details = error.errors()
        expectations: dict[Key, list[str]] = {}
        for detail in details:
            # A union adds its members' names to the path; they are no part of the file.
            path = _within(data, detail["loc"])
            if detail["type"] == "extra_forbidden":
                self.unknown_key(key + path, _keys_at(model, path[:-1]))
            elif detail["type"] == "missing":
                self.note(key + path, f"`{detail['loc'][-1]}` is missing. Add it.", _NO_VALUE)
            else:
                expectations.setdefault(path, []).append(_expectation(detail))
        for path, wanted in expectations.items():
            self.note(
                key + path, f"expected {' or '.join(dict.fromkeys(wanted))}.", _at(data, path)
            )
        wrong = {detail["loc"][0] for detail in details if detail["loc"]}
        kept = {k: v for k, v in data.items() if k not in wrong} if isinstance(data, dict) else {}
        try:
            return model.model_validate(kept)
        except ValidationError:
            raise Unreadable(self._report()) from None

    def unknown_key(self, key: Key, options: list[str]) -> None:
        """Record a key that nothing claims. Its hint waits until every section is known."""
        self._strays[key] = options

    def _note_stray(self, key: Key, options: list[str]) -> None:
        name = str(key[-1])
        homes = [
            f"[{section}]" for section, model in self.sections.items() if name in model.model_fields
        ]
        if "[]" in homes and len(key) > 1:
            hint = "It belongs at the top of the file, before the first [section]."
        else:
            hint = suggest(name, options)
            if homes and not hint.startswith("Did you mean"):
                hint = f"It belongs under {' or '.join(homes)}."
        self.note(key, f"there is no such setting. {hint}")

    def note(
        self,
        key: Key,
        problem: str,
        value: Any = None,
        lines_down: int = 0,
        document: Document | None = None,
    ) -> None:
        """Record a mistake at `key`. `lines_down` counts into a value of several lines."""
        document = document or max(reversed(self.documents), key=lambda each: each.depth_of(key))
        order = self.documents.index(document)
        lines = self._lines(document.text)
        line = next((lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in lines), 0)
        place = f"{document.label}:{line + lines_down}" if line else document.label
        if value is None:
            value = _at(self.data, key) if _within(self.data, key) == key else _NO_VALUE
        shown = "" if value is _NO_VALUE or isinstance(value, dict) else f" = {_show(value)}"
        self._problems[f"{place}: {_dotted(key)}{shown}: {problem}"] = order, line + lines_down

    def refuse(self, key: str, problem: str) -> None:
        self.note(tuple(key.split(".")), problem)

    def note_without_value(self, key: Key, problem: str, lines_down: int = 0) -> None:
        self.note(key, problem, _NO_VALUE, lines_down)

    def is_sound(self, *key: str) -> bool:
        """Whether nothing under `key` was wrong, so that what follows from it is worth checking."""
        return not any(f": {_dotted(key)}" in problem for problem in self._problems)

    def source_of(self, *key: str | int) -> Document | None:
        """The document whose value for `key` stands."""
        return next((each for each in reversed(self.documents) if each.has(*key)), None)

    def raise_problems(self) -> None:
        if self._problems or self._strays:
            raise ScenarioError(self._report())

    def _with_files_read(
        self, model: type[Model], data: dict[str, Any], key: Key
    ) -> dict[str, Any]:
        data = dict(data)
        for name, spec in model.model_fields.items():
            marker = next((each for each in spec.metadata if isinstance(each, FromFile)), None)
            source = self.source_of(*key, name) if marker else None
            if marker and source and source.opens_files and isinstance(data.get(name), str):
                try:
                    data[name] = _at(source.data, key)[name] = marker.parse(
                        source.folder / data[name]
                    )
                except (OSError, TerrariumError) as error:
                    self.note((*key, name), getattr(error, "strerror", None) or str(error))
                    del data[name]
        return data

    def _report(self) -> str:
        for key, options in self._strays.items():
            self._note_stray(key, options)
        problems = sorted(self._problems, key=lambda problem: (self._problems[problem], problem))
        hidden = len(problems) - MAX_REPORTED
        heading = [f"The scenario has {len(problems)} mistakes:"] * (len(problems) > 1)
        return "\n".join(heading + problems[:MAX_REPORTED] + [f"and {hidden} more."] * (hidden > 0))


def dump(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude_none=True)


def _expectation(detail: Any) -> str:
    if detail["type"] in ("int_type", "float_type", "bool_type") and isinstance(
        detail["input"], str
    ):
        return f"{_EXPECTED[detail['type']]}, without quotes"
    if detail["type"] in _EXPECTED:
        return _EXPECTED[detail["type"]].format(**detail.get("ctx", {}))
    return re.sub(r"^\w+ should (be|have) ", "", detail["msg"])


def _within(data: Any, path: Key) -> Key:
    return path[: Document("", data).depth_of(path)]


def _at(data: Any, path: Key) -> Any:
    for part in path:
        data = data[part]
    return data


def models_in(annotation: Any) -> list[type[BaseModel]]:
    """The settings models inside a type such as `list[Change] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for part in typing.get_args(annotation) for model in models_in(part)]


def _keys_at(model: type[BaseModel], path: Key) -> list[str]:
    for part in path:
        if part in model.model_fields:
            model = next(iter(models_in(model.model_fields[str(part)].annotation)), model)
    return list(model.model_fields)


def _dotted(key: Key) -> str:
    parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in key)
    return "".join(parts).removeprefix(".")


def _show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str).replace("NaN", "nan")
    return text if len(text) <= 60 else f"{text[:57]}..."
