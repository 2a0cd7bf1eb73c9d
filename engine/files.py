"""Writing files without damaging what was there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import TerrariumError


def refuse_overwrite(path: Path, force: bool) -> None:
    """Stop before the work starts if its result would replace a file or join a folder's files."""
    taken = any(path.iterdir()) if path.is_dir() else path.exists()
    if taken and not force:
        raise TerrariumError(f"{path} already exists. Choose another name, or add --force.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, with the same suffix, that becomes `path` only if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.stem}.{os.getpid()}.draft{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
