"""The base of every section of a scenario file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from .arrays import Array
from .errors import TerrariumError

Value = TypeVar("Value")

CHANGEABLE = "changeable"
# A number or flag that may differ between worlds and change during a run. Systems read its
# present value from `world.settings(section)`.
Changeable = Annotated[Value, CHANGEABLE]


@dataclass(frozen=True)
class FromFile:
    """In `Annotated`: the setting may be given as a path, relative to the scenario file.

    What `parse` reads takes the path's place, so replays and workers never need the file.
    """

    parse: Callable[[Path], Any]


class Settings(BaseModel):
    """Validated settings. The docstring under a field is its documentation."""

    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        frozen=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def changeable(cls) -> list[str]:
        return [name for name, spec in cls.model_fields.items() if CHANGEABLE in spec.metadata]

    def changeable_record(self) -> Array:
        """The changeable settings as one record, shape [1]."""
        layout: list[tuple[str, Any]] = []
        for name in self.changeable():
            kind = type(self).model_fields[name].annotation
            if kind not in (bool, int, float):
                raise TerrariumError(f"{name} cannot be Changeable: only a bool, int or float can.")
            layout.append((name, kind))
        return np.array([tuple(getattr(self, name) for name, _ in layout)], layout)
