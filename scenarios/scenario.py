"""A scenario that has been read and found sound."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from ..engine.blueprint import Blueprint
from ..engine.errors import ModError, TerrariumError
from ..engine.mod_source import ModSource, find_mod
from ..systems import mods as built_in
from .assembly import assemble
from .documents import Document, bundled_names, override_document, read_chain
from .reading import Reader

MODS_PACKAGE = built_in.__name__
ALWAYS_LOADED = "births"


class Scenario:
    """Settings and mods. It can be pickled, and then needs none of its files but policies."""

    def __init__(self, name: str, documents: list[Document], mods: Iterable[Any] = ()) -> None:
        self.name = name
        self._documents = documents
        reader = Reader(documents)
        self.mods = _gather_mods(reader, mods)
        self.blueprint = assemble(reader, self.mods)  # to look at; each batch builds its own
        self.reader = reader
        # Every setting that shapes a run, defaults included, as plain data.
        left_out = ("mods", "extends", "training")
        self.settings = {
            key: value for key, value in reader.resolved.items() if key not in left_out
        }

    @classmethod
    def load(
        cls,
        source: "str | Path | Mapping[str, Any] | Scenario",
        *,
        overrides: Mapping[str, Any] | None = None,
        mods: Iterable[Any] = (),
    ) -> Self:
        """From a bundled name, a path, a dict shaped like a file, or another scenario.

        `overrides` has dotted keys. `mods` adds names, paths, modules or setup functions.
        """
        mods = [mods] if isinstance(mods, str | Path) or callable(mods) else list(mods)
        changes = [override_document(key, value) for key, value in (overrides or {}).items()]
        if any(change.has("extends") for change in changes):
            raise TerrariumError("`extends` cannot be overridden. Name the other scenario instead.")
        if isinstance(source, cls) and not changes and not mods:
            return source
        if isinstance(source, Scenario):
            return cls(
                source.name, [*_without_mods(source._documents), *changes], [*source.mods, *mods]
            )
        if isinstance(source, Mapping):
            own = Document("the scenario", override_document("all", source).data["all"])
            parents = (
                read_chain(own.data["extends"]) if isinstance(own.data.get("extends"), str) else []
            )
            return cls("custom", [*parents, own, *changes], mods)
        return cls(Path(source).stem, [*read_chain(source), *changes], mods)

    @classmethod
    def from_settings(
        cls,
        name: str,
        settings: Mapping[str, Any],
        mods: Iterable[Any],
        lineage: Iterable[str] = (),
    ) -> Self:
        """From another's `settings`, as a replay stores them. Loads only the `mods` given."""
        data = override_document("all", settings).data["all"]
        known = [each for each in lineage if each in bundled_names()]
        ancestors = [Document(each, {}, bundled=each) for each in reversed(known)]
        own = Document("the replay's scenario", data, opens_files=False)
        return cls(name, _without_mods([*ancestors, own]), mods)

    @property
    def ticks(self) -> int:
        return int(self.settings["ticks"])

    @property
    def lineage(self) -> list[str]:
        """The bundled scenarios that it is or extends, nearest first."""
        return [document.bundled for document in reversed(self._documents) if document.bundled]

    def folder_of(self, *key: str) -> Path:
        """What a path under `key` is relative to."""
        source = self.reader.source_of(*key)
        return source.folder if source else Path()

    def build(self) -> Blueprint:
        """A blueprint whose processors nobody else has."""
        return assemble(Reader(self._documents), self.mods)

    def __reduce__(self) -> Any:
        return type(self), (self.name, _without_mods(self._documents), self.mods)

    def __deepcopy__(self, _: Any) -> Self:
        return self


def _without_mods(documents: list[Document]) -> list[Document]:
    return [
        dataclasses.replace(each, data={k: v for k, v in each.data.items() if k != "mods"})
        for each in documents
    ]


def _gather_mods(reader: Reader, extra: Iterable[Any]) -> tuple[ModSource, ...]:
    """Those given as sources, those the files name, then the rest; each once."""
    extra = list(extra)
    found = [spec for spec in extra if isinstance(spec, ModSource)]
    missing = False
    for document in reader.documents:
        named = document.data.get("mods")
        for index, spec in enumerate(named if isinstance(named, list) else ()):
            try:
                if isinstance(spec, str):
                    found.append(find_mod(spec, document.folder, MODS_PACKAGE))
            except ModError:
                raise
            except TerrariumError as error:
                missing = True
                reader.note(("mods", index), str(error), spec, document=document)
    if missing:  # without the mod, its settings would be reported as mistakes too
        reader.raise_problems()
    found += [find_mod(spec, Path(), MODS_PACKAGE) for spec in extra]
    unique = {(mod.name, mod.hash, mod.function): mod for mod in found}
    return tuple(m for m in unique.values() if (m.name, m.origin) != (ALWAYS_LOADED, "built-in"))
