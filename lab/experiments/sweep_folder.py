"""A sweep's folder: what it was asked to do, and a journal of the runs that have ended."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
from pydantic import BaseModel, ConfigDict, ValidationError

from ...engine.errors import TerrariumError
from ...engine.files import replacing
from ...scenarios.documents import flatten
from ..outputs import check_folder

FORMAT = 1
PLAN, JOURNAL, LOCK = "sweep.json", "runs.jsonl", ".lock"
RESULTS, PLOT, REPLAYS, TRAININGS = "results.csv", "plot.svg", "replays", "training"
FINGERPRINT = "fingerprint of all combinations"  # a key of the plan
RUN_NAMES = "settings-*-seed-*"


class Row(BaseModel):
    """One run, as the journal keeps it."""

    model_config = ConfigDict(strict=True)

    variant: int  # its place among the combinations of settings
    seed: int
    measures: dict[str, int | float | None] = {}
    state_hash: str = ""
    files: dict[str, str] = {}  # by column: a path within the folder
    error: str = ""

    @property
    def name(self) -> str:
        return f"settings-{self.variant + 1}-seed-{self.seed}"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: dict[tuple[int, int], Row] = {}  # by variant and seed

    @contextmanager
    def opened(self, plan: Mapping[str, Any], variants: int, force: bool) -> Iterator[None]:
        """Hold the folder for this plan, with the rows of any earlier attempt at it."""
        # A kill just after the start leaves only hidden files: the lock and a draft.
        is_free = not any(self.path.glob("[!.]*"))
        check_folder(self.path, force or is_free or (self.path / PLAN).is_file())
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / LOCK, blocking=False).acquire()
        except filelock.Timeout:
            raise TerrariumError(f"Another sweep is running in {self.path}.") from None
        with lock:
            text = json.dumps({"format": FORMAT, **plan}, indent=1) + "\n"
            if (self.path / PLAN).is_file() and not force:
                self._check_plan(json.loads(text))
                self._read_journal(variants)
            else:
                with replacing(self.path / PLAN) as draft:
                    draft.write_text(text, "utf-8")  # first, so that a full disk discards nothing
                    self._clear()
            yield

    def add(self, rows: list[Row]) -> None:
        """Once this returns, a kill or a power cut cannot lose them."""
        self.rows |= {(row.variant, row.seed): row for row in rows}
        with (self.path / JOURNAL).open("ab") as file:
            file.write(b"".join(row.model_dump_json().encode() + b"\n" for row in rows))
            file.flush()
            os.fsync(file.fileno())

    def _check_plan(self, plan: dict[str, Any]) -> None:
        try:
            earlier = dict(flatten(json.loads((self.path / PLAN).read_bytes())))
        except (ValueError, AttributeError, RecursionError):
            raise self._damaged(PLAN) from None
        now = dict(flatten(plan))
        changed = [key for key in now | earlier if now.get(key) != earlier.get(key)]
        if changed:
            key = min(changed, key=lambda key: key == FINGERPRINT)  # last, as it names nothing
            was, wanted = (json.dumps(each.get(key), ensure_ascii=False) for each in (earlier, now))
            raise TerrariumError(
                f"{self.path} holds a sweep with other settings: {key} was {was:.200}, and is now "
                f"{wanted:.200}. Repeat its command to resume it, choose another folder, or add "
                "--force to discard it."
            )

    def _read_journal(self, variants: int) -> None:
        journal = self.path / JOURNAL
        if not journal.is_file():
            return
        *lines, torn = journal.read_bytes().split(b"\n")
        for number, line in enumerate(lines, 1):
            try:
                row = Row.model_validate_json(line)
            except ValidationError:
                raise self._damaged(f"{JOURNAL}:{number}") from None
            if not 0 <= row.variant < variants:
                raise self._damaged(f"{JOURNAL}:{number}")
            self.rows[row.variant, row.seed] = row
        if torn:  # by a kill or a full disk
            os.truncate(journal, journal.stat().st_size - len(torn))

    def _clear(self) -> None:
        """Remove what an earlier sweep wrote, and nothing else."""
        for name in (JOURNAL, RESULTS, PLOT):
            (self.path / name).unlink(missing_ok=True)
        for replay in (self.path / REPLAYS).glob(f"{RUN_NAMES}.replay"):
            replay.unlink()
        for training in (self.path / TRAININGS).glob(f"{RUN_NAMES}/"):
            shutil.rmtree(training)

    def _damaged(self, where: str) -> TerrariumError:
        return TerrariumError(
            f"{self.path / where} is damaged. Mend it, or add --force to start the sweep afresh."
        )
