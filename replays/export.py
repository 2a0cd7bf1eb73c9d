"""A replay's entities, layers or events as a table in a CSV or Parquet file."""

import contextlib
import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.arrays import Array, join_records
from ..engine.errors import TerrariumError, unknown
from ..engine.files import replacing
from ..engine.text import csv_cell
from .header import LAYERS, SINGLETONS
from .reader import Progress, Replay

BATCH_ROWS = 2**15  # written at once
EVENT_TICKS = 1024  # whose events are written at once
MAX_COLUMNS = 16_384  # as in a spreadsheet


@dataclass(frozen=True)
class Labels:
    """A column of names, as codes; -1 is blank."""

    codes: Array
    names: list[str]


Batch = dict[str, Array | Labels]
Rows = tuple[Array, dict[str, Array]]  # each one's tick, and the columns


def entity_rows(replay: Replay, kind: str, ticks: range, progress: Progress) -> Iterator[Batch]:
    """A row per entity and tick, and a column for each number of each component."""
    schema = replay.schema
    if kind != SINGLETONS and kind not in schema["kinds"]:
        raise unknown("entity kind", kind, [*schema["kinds"], SINGLETONS])
    for when, records in _gathered(replay.rows(kind, ticks), progress):
        batch: Batch = {"tick": when}
        for name, column in records.items():
            batch.update(_numbers(name, column))
            if len(batch) > MAX_COLUMNS:
                raise TerrariumError(f"The {kind} table would have over {MAX_COLUMNS:,} columns.")
        if kind == "agent":
            batch["group"] = Labels(records["Team"]["group"], [g["name"] for g in schema["groups"]])
            batch["action"] = Labels(records["Action"]["code"], schema["actions"])
        yield batch


def layer_rows(replay: Replay, layer: str, ticks: range, progress: Progress) -> Iterator[Batch]:
    """A row per cell and tick."""
    schema = replay.schema
    if layer not in schema["layers"]:
        raise unknown("layer", layer, schema["layers"])
    parts = ((when, {layer: layers[layer]}) for when, layers in replay.rows(LAYERS, ticks))
    for when, cells in _gathered(parts, progress):
        y, x = np.divmod(np.arange(len(when), dtype=np.int32), schema["width"])
        yield {"tick": when, "x": x, "y": y % schema["height"], "value": cells[layer]}


def event_rows(replay: Replay, ticks: range, progress: Progress) -> Iterator[Batch]:
    """A row per event of the steps from these ticks."""
    names, causes = replay.schema["events"], replay.schema["causes"]
    for start in range(ticks.start, ticks.stop, EVENT_TICKS):
        events = replay.events(start, min(start + EVENT_TICKS, ticks.stop))
        events = events[(events["tick"] - ticks.start) % ticks.step == 0]
        cause = np.where(events["kind"] == names.index("died"), events["value"], -1).astype(int)
        yield {
            "tick": events["tick"],
            "event": Labels(events["kind"], names),
            **{name: events[name] for name in ("subject", "target", "x", "y", "value")},
            "cause": Labels(cause, causes),
        }
        progress(start)


def write_table(batches: Iterable[Batch], path: Path) -> int:
    """In the format that the suffix names. Returns the number of rows."""
    writers = {".csv": _write_csv, ".parquet": _write_parquet}
    if path.suffix.lower() not in writers:
        raise TerrariumError(f"Cannot tell what to write to {path}. End it in .csv or .parquet.")
    try:
        with replacing(path) as draft:
            return writers[path.suffix.lower()](_sliced(batches), draft)
    except OSError as error:
        raise TerrariumError(f"Cannot write {path}: {error.strerror or error}.") from error


def _gathered(parts: Iterator[Rows], progress: Progress) -> Iterator[Rows]:
    """Short parts joined, up to BATCH_ROWS."""
    for part in parts:
        some, count = [part], len(part[0])
        while count < BATCH_ROWS and (following := next(parts, None)):
            some.append(following)
            count += len(following[0])
        when = np.concatenate([ticks for ticks, _ in some])
        names = [name for name, column in part[1].items() if column.itemsize]
        yield when, {name: join_records([each[name] for _, each in some]) for name in names}
        if count:
            progress(when[-1])


def _numbers(name: str, column: Array) -> Iterator[tuple[str, Array]]:
    if column.dtype.names is None:
        yield name, column
    for field in column.dtype.names or ():
        values = column[field]
        for place in np.ndindex(values.shape[1:]):
            yield f"{name}.{field}" + "".join(f"[{i}]" for i in place), values[:, *place]


def _sliced(batches: Iterable[Batch]) -> Iterator[Batch]:
    """One tick of a large world can be millions of rows."""
    for batch in batches:
        ticks = batch["tick"]
        assert isinstance(ticks, np.ndarray)
        for start in range(0, max(len(ticks), 1), 2 * BATCH_ROWS):
            rows = slice(start, start + 2 * BATCH_ROWS)
            yield {
                name: Labels(each.codes[rows], each.names)
                if isinstance(each, Labels)
                else each[rows]
                for name, each in batch.items()
            }


def _write_csv(batches: Iterable[Batch], path: Path) -> int:
    rows = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        for index, batch in enumerate(batches):
            if index == 0:
                file.write(_csv_line(batch))
            lines = list(map(",".join, zip(*map(_cells, batch.values()), strict=True)))
            file.write("\r\n".join([*lines, ""]))
            rows += len(lines)
    return rows


def _csv_line(texts: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(csv_cell, texts))
    return line.getvalue()


def _cells(column: Array | Labels) -> Any:
    """Each distinct value is put into words once, with as few digits as read back to it."""
    if isinstance(column, Labels):
        texts, codes = [*(_csv_line([name])[:-2] for name in column.names), ""], column.codes
    else:
        bits, codes = np.unique(column.view(f"u{column.itemsize}"), return_inverse=True)
        values = bits if column.dtype == bool else bits.view(column.dtype)
        is_short_float = values.dtype.kind == "f" and values.itemsize < 8
        texts = list(map(str, values if is_short_float else values.tolist()))
    return np.array(texts, object)[codes].tolist()


def _write_parquet(batches: Iterable[Batch], path: Path) -> int:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise TerrariumError(
            'Parquet is an extra: pip install "terrarium-ecs[parquet]". CSV needs nothing.'
        ) from None

    def converted(column: Array | Labels) -> Any:
        if isinstance(column, Labels):
            codes = pa.array(column.codes.astype(np.int32), mask=column.codes < 0)
            return pa.array(column.names, pa.string()).take(codes)
        return pa.array(np.ascontiguousarray(column))

    rows, writer = 0, None
    with contextlib.ExitStack() as stack:
        for batch in batches:
            table = pa.table({name: converted(column) for name, column in batch.items()})
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table)
            rows += len(table)
    return rows
