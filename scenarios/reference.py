"""Describes the settings for editors and for people, from the models that validate them."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ..engine.mod_source import built_in_mods
from ..engine.settings import Settings
from .documents import bundled_names
from .reading import models_in
from .scenario import MODS_PACKAGE, Scenario

INTRODUCTION = """\
# Settings

Every key of a [scenario file](scenarios.md). `terrarium schema --markdown` writes this page.
A key marked * is changeable: `[[changes]]` and `fork --set` can give it a new value during a run.
A mod's keys exist only in scenarios that load it.
"""
_KINDS = {
    "integer": "whole number",
    "string": "text",
    "boolean": "true or false",
    "object": "table",
}


class Catalogue:
    """The settings models of some scenarios, and the mod that each belongs to."""

    def __init__(self, scenarios: Iterable[Scenario]) -> None:
        self.sections: dict[str, type[Settings]] = {}
        self.group_models: dict[type[Settings], None] = {}
        for scenario in scenarios:
            self.sections.update(scenario.reader.sections)
            self.group_models.update(dict.fromkeys(scenario.reader.group_models))

    @classmethod
    def of_everything_built_in(cls, *others: Scenario) -> "Catalogue":
        scenarios = [Scenario.load(name) for name in ("survival", *bundled_names())]
        used = {mod.name for scenario in scenarios for mod in scenario.mods}
        for name in sorted(built_in_mods(MODS_PACKAGE).keys() - used):
            scenarios.append(Scenario.load("survival", mods=[name]))
        return cls([*scenarios, *others])

    def json_schema(self) -> dict[str, Any]:
        """Any file may lean on `extends`, so no key is required. Unknown tables may be a mod's."""
        group: dict[str, Any] = {"type": "object", "properties": {}, "additionalProperties": False}
        for model in self.group_models:
            group["properties"].update(_schema(model)["properties"])
        properties = _schema(self.sections[""])["properties"]
        properties.update({name: _schema(model) for name, model in self.sections.items() if name})
        properties["agents"] = {"type": "object", "additionalProperties": group}
        return {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": "Terrarium scenario",
            "type": "object",
            "properties": properties,
            "additionalProperties": {"type": "object"},
        }

    def markdown(self) -> str:
        titled = [
            (f"`[{name}]`" if name else "Top level", model) for name, model in self.sections.items()
        ]
        titled[2:2] = [("`[agents.NAME]`", model) for model in self.group_models]
        # The default world's first, then each mod's.
        titled.sort(key=lambda entry: _mod_of(entry[1]))
        parts = [INTRODUCTION]
        for title, model in titled:
            owner = f" (mod `{_mod_of(model)}`)" if _mod_of(model) else ""
            rows = "\n".join(_rows(model))
            about = _schema(model).get("description", "")
            header = "| Key | Default | Values | Meaning |\n|---|---|---|---|"
            parts.append(f"## {title}{owner}\n\n{about}\n\n{header}\n{rows}\n")
        return "\n".join(parts)


def _mod_of(model: type[Settings]) -> str:
    inside = model.__module__.partition(f"{MODS_PACKAGE}.")[2]
    return inside.partition(".")[0].replace("_", "-")


def _schema(model: Any) -> dict[str, Any]:
    """A model's JSON Schema with its references spelled out, and no nulls: TOML has none."""
    whole = model.model_json_schema()

    def tidy(node: Any) -> Any:
        if isinstance(node, list):
            return [tidy(item) for item in node if item != {"type": "null"}]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            node = whole["$defs"][node["$ref"].rpartition("/")[2]] | node
        node = {key: tidy(value) for key, value in node.items() if key not in ("$ref", "$defs")}
        if len(node.get("anyOf", ())) == 1:
            node = node.pop("anyOf")[0] | node
        return {key: value for key, value in node.items() if value is not None}

    return dict(tidy(whole))


def _rows(model: Any, prefix: str = "", defaults: dict[str, Any] | None = None) -> Iterator[str]:
    for name, node in _schema(model)["properties"].items():
        default = (defaults or {}).get(name, node.get("default"))
        if inner := models_in(model.model_fields[name].annotation):
            step = {"array": "[].", "object": "." if "properties" in node else ".NAME."}
            inherited = default if "properties" in node else None
            yield from _rows(inner[0], prefix + name + step.get(node.get("type"), "."), inherited)
            continue
        mark = " *" if not prefix and name in model.changeable() else ""
        shown = "" if default is None else f"`{json.dumps(default)}`"
        meaning = " ".join(node.get("description", "").split()).replace("|", "\\|")
        yield f"| `{prefix}{name}`{mark} | {shown} | {_values(node)} | {meaning} |"


def _values(node: dict[str, Any]) -> str:
    if "anyOf" in node:
        return ", or ".join(map(_values, node["anyOf"]))
    if "enum" in node:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in node["enum"])
    if node.get("type") == "array":
        length = (
            f"{node['minItems']} × " if node.get("minItems") == node.get("maxItems", -1) else ""
        )
        return f"list of {length}{_values(node.get('items', {}))}"
    words = {
        "minimum": "from",
        "exclusiveMinimum": "over",
        "maximum": "to",
        "exclusiveMaximum": "under",
    }
    limits = [f"{word} {node[key]:,.10g}" for key, word in words.items() if key in node]
    return " ".join([_KINDS.get(node.get("type", ""), node.get("type", "anything")), *limits])
