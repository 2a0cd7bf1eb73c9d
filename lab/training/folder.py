"""The files that a training leaves, and reading them back."""

import csv
import json
import os
from pathlib import Path
from typing import Any

import safetensors

from ...engine.errors import TerrariumError
from ...engine.text import csv_cell
from ...scenarios.policies import TRAINING_STEM, policy_file
from ...systems.policy.policy_file import SUFFIX, Weights
from ..outputs import csv_text, write_together

CHECKPOINT_KEY = "terrarium.checkpoint"
CHECKPOINT_FORMAT = 2
# Trainings whose summaries agree in these are repeats of one experiment.
RECIPE = ("scenario_hash", "algo", "budget", "teams", "settings", "opponents")
METRICS = (
    *("steps", "seconds", "cpu_seconds", "team", "reward"),
    *("episodes", "episode_ticks", "episode_reward", "episode_group_reward", "survival"),
    *("value_loss", "entropy", "clipped", "value", "exploration"),
)
HEADER = csv_text(METRICS, []).encode()


class TrainingFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary = path / "training.json"
        self.metrics = path / "metrics.csv"
        self.checkpoint = path / "checkpoint.safetensors"
        self.tensorboard = path / "tensorboard"

    def snapshots(self) -> dict[int, Path]:
        """The kept policies by their steps, in order. Each folder can be given as a policy."""
        found = (file.parent for file in self.path.glob(f"snapshots/*/{TRAINING_STEM}*{SUFFIX}"))
        return dict(sorted((int(each.name), each) for each in found if each.name.isdecimal()))

    def save(
        self,
        summary: dict[str, Any],
        policies: dict[str | None, Weights],
        tensors: dict[str, Any],
        *,
        snapshot: bool,
        afresh: bool,
    ) -> None:
        """All the files or none. `policies` are by team, with None for the file for everyone.

        `afresh` starts the metrics, and then removes what else an earlier training wrote here.
        """
        from safetensors.torch import save

        # The last is put in place first, so a summary never tells of more than there is.
        files = {self.summary: json.dumps(summary, indent=2).encode() + b"\n"}
        if afresh:
            files[self.metrics] = HEADER
        kept = [self.path / "snapshots" / f"{summary['steps']:012d}"] * snapshot
        metrics_bytes = len(HEADER) if afresh else self.metrics.stat().st_size
        notes = summary | {"format": CHECKPOINT_FORMAT, "metrics_bytes": metrics_bytes}
        files[self.checkpoint] = save(tensors, {CHECKPOINT_KEY: json.dumps(notes)})
        for team, weights in policies.items():
            paths = (policy_file(folder, TRAINING_STEM, team) for folder in (self.path, *kept))
            files |= dict.fromkeys(paths, weights.to_bytes())
        stale = self._policies_and_boards() - files.keys() if afresh else set()
        write_together(self.path, {str(p.relative_to(self.path)): files[p] for p in files})
        for file in stale:
            file.unlink(missing_ok=True)
        for folder in {file.parent for file in stale}:
            if not any(folder.iterdir()):
                folder.rmdir()

    def load_summary(self) -> dict[str, Any]:
        try:
            summary = json.loads(self.summary.read_bytes())
            return {key: summary[key] for key in (*RECIPE, "complete")} | {
                key: int(summary[key]) for key in ("seed", "steps")
            }
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise TerrariumError(
                f"{self.summary} is damaged. Remove it: the policy files do not need it."
            ) from error

    def add_metrics(self, rows: list[dict[str, Any]]) -> None:
        with self.metrics.open("a", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, METRICS)
            writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)

    def load_checkpoint(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The summary and the tensors that `save` was given."""
        if not self.checkpoint.is_file():
            raise TerrariumError(f"There is no checkpoint in {self.path}. Leave out --resume.")
        try:
            with safetensors.safe_open(self.checkpoint, "pt") as file:
                notes = json.loads(file.metadata()[CHECKPOINT_KEY])
                if notes["format"] > CHECKPOINT_FORMAT:
                    raise TerrariumError(f"{self.checkpoint} is from a newer Terrarium. Upgrade.")
                return notes, {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError):
            raise self.damaged() from None

    def rewind_metrics(self, notes: dict[str, Any]) -> None:
        """Drop the rows that were written after the checkpoint with these notes."""
        if not self.metrics.is_file():
            self.metrics.write_bytes(HEADER)
        os.truncate(self.metrics, min(notes["metrics_bytes"], self.metrics.stat().st_size))

    def damaged(self) -> TerrariumError:
        return TerrariumError(f"{self.checkpoint} is damaged. Remove it, and train afresh.")

    def _policies_and_boards(self) -> set[Path]:
        snapshots = self.snapshots().values()
        kept = [file for each in snapshots for file in each.glob(f"{TRAINING_STEM}*{SUFFIX}")]
        latest = (self.path / file.name for file in kept)
        return {*kept, *latest, *self.tensorboard.glob("events.out.tfevents.*")}


def _cell(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else csv_cell(value)
