"""From component dataclasses to the NumPy records that store them."""

import dataclasses
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Annotated, Any, TypeVar

import numpy as np

from .arrays import Array
from .errors import TerrariumError

Int8 = Annotated[int, np.int8]
Int16 = Annotated[int, np.int16]
Int32 = Annotated[int, np.int32]
Float32 = Annotated[float, np.float32]

PRESENT = "present"  # the extra field of an optional component

Component = TypeVar("Component")
Key = type | str  # of a column: a component's class, or a name


class Storage(Enum):
    """How long a column's values last, and who sees them."""

    STATE = "state"  # hashed, snapshotted and recorded
    PRIVATE = "private"  # snapshotted only: a policy's memory is not part of the world
    SCRATCH = "scratch"  # meaningful only within one tick


@dataclass(frozen=True)
class Column:
    """How one component is stored: a record per entity."""

    name: str
    default: Array  # one record, shape [1]
    storage: Storage = Storage.STATE
    optional: bool = False
    # Inclusive limits of the integer fields that kernels use as indexes.
    bounds: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.default.dtype

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The dataclass's own fields."""
        names = self.dtype.names or ()
        return tuple(name for name in names if name != PRESENT)


def values(component: type[Component], **fields: Any) -> Component:
    """`component(**fields)`, for when the fields are arrays and a type checker is watching."""
    return component(**fields)


def default_of(component: type[Component]) -> Component:
    """An instance of `component` with zero for each field that has no default."""
    missing = dataclasses.MISSING
    return component(**{
        spec.name: 0
        for spec in _fields_of(component)
        if spec.default is missing and spec.default_factory is missing
    })  # fmt: skip


def record_of(default: object, optional: bool = False) -> Array:
    """One packed record holding the dataclass instance `default`."""
    component = type(default)
    hints = typing.get_type_hints(component, include_extras=True)
    given = {spec.name: getattr(default, spec.name) for spec in _fields_of(component)}
    if PRESENT in given:
        raise TerrariumError(f"{component.__name__}.{PRESENT} is a reserved name. Rename it.")
    layout = [
        (name, _number_type(component, name, hints[name]), np.shape(value))
        for name, value in given.items()
    ]
    if optional or not layout:  # NumPy has no empty record, so a tag stores one flag
        layout.append((PRESENT, np.dtype(bool), ()))
        given[PRESENT] = not optional
    return np.array([tuple(given.values())], np.dtype(layout))


def _fields_of(component: Any) -> tuple[dataclasses.Field[Any], ...]:
    if not dataclasses.is_dataclass(component):
        raise TerrariumError(f"{component!r} is not a dataclass. Put @dataclass above the class.")
    return dataclasses.fields(component)


def _number_type(component: type, name: str, hint: Any) -> np.dtype[Any]:
    if typing.get_origin(hint) is tuple:
        hint = typing.get_args(hint)[0]
    if typing.get_origin(hint) is Annotated:
        hint = typing.get_args(hint)[1]
    if hint in (bool, int, float) or (isinstance(hint, type) and issubclass(hint, np.number)):
        number: np.dtype[Any] = np.dtype(hint)
        return number
    raise TerrariumError(
        f"{component.__name__}.{name} has the type {getattr(hint, '__name__', hint)}, which cannot "
        "be stored. Use bool, int, float, or a tuple of one of them with a default of fixed length."
    )
