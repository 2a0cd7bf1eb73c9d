"""Writes folders of results."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from ..engine.errors import TerrariumError
from ..engine.files import refuse_overwrite, replacing
from ..engine.text import csv_cell


def check_folder(folder: Path, force: bool) -> None:
    """Stop before the work starts if its results could not go there."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise TerrariumError(f"{nearest} is a file. The results need a folder.")
    refuse_overwrite(folder, force)


def write_together(folder: Path, contents: Mapping[str, str | bytes]) -> None:
    """No file is replaced until all have been written, so a full disk leaves the earlier set."""
    with ExitStack() as stack:
        for name, content in contents.items():
            data = content.encode(errors="replace") if isinstance(content, str) else content
            stack.enter_context(replacing(folder / name)).write_bytes(data)


def csv_text(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(csv_cell, row) for part in ([header], rows) for row in part)
    return text.getvalue()
