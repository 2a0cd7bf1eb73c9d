"""Objects that look like a component's dataclass, and read and write its row of a column."""

from typing import Any, ClassVar

from .errors import TerrariumError
from .schema import Column
from .table import Table


class Handle:
    """Where an entity is now. The mirror keeps `offset`, its row within its world, current."""

    __slots__ = ("entity", "offset", "table", "world")

    def __init__(self, table: Table, world: int, entity: int) -> None:
        self.table, self.world, self.entity = table, world, entity
        self.offset: int | None = None

    @property
    def row(self) -> int:
        if self.offset is not None:
            row = int(self.table.starts.item(self.world)) + self.offset
            if row < len(self.table) and self.table.ids.item(row) == self.entity:
                return row
        row = int(self.table.find(self.world, self.entity)[0])  # a view kept from an earlier tick
        if row < 0:
            raise TerrariumError(f"Entity {self.entity} no longer exists.")
        return row


class RowView:
    """The base of every view. A view is also an instance of its component's class."""

    _component: ClassVar[type]
    _column: ClassVar[Column]
    _handle: Handle

    def __init__(self, handle: Handle) -> None:
        object.__setattr__(self, "_handle", handle)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._column.fields:  # it would be lost, and is usually a typo
            fields = ", ".join(self._column.fields)
            raise AttributeError(f"{self._column.name} has no field {name!r}. It has: {fields}.")
        self._handle.table[self._component][name][self._handle.row] = value

    def __eq__(self, other: object) -> bool:
        return bool(self.detach() == (other.detach() if isinstance(other, RowView) else other))

    def __repr__(self) -> str:
        return repr(self.detach())

    def __reduce__(self) -> Any:
        """A copy or a pickle is a plain instance."""
        return _identity, (self.detach(),)

    def detach(self) -> Any:
        """A plain instance with the present values."""
        return self._component(**{name: getattr(self, name) for name in self._column.fields})


def view_class(component: type, column: Column) -> type[RowView]:
    def reader(name: str) -> property:
        def read(view: RowView) -> Any:
            value = view._handle.table.raw[component][name][view._handle.row].tolist()
            return tuple(value) if isinstance(value, list) else value

        return property(read)

    members = {name: reader(name) for name in column.fields}
    namespace = {**members, "_component": component, "_column": column}
    return type(component.__name__, (RowView, component), namespace)


def _identity(value: Any) -> Any:
    return value
