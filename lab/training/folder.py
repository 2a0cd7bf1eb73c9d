"""The files that a training leaves, and reading them back."""

import csv
import json
import os
from pathlib import Path
from typing import Any

import safetensors

from ...engine.errors import TerrariumError
from ...engine.files import replacing
from ...engine.text import csv_cell
from ...scenarios.policies import TRAINING_STEM, policy_file
from ...systems.policy.policy_file import SUFFIX, Weights

CHECKPOINT_KEY = "terrarium.checkpoint"
CHECKPOINT_FORMAT = 2
# Trainings whose summaries agree in these are repeats of one experiment.
RECIPE = ("scenario_hash", "algo", "budget", "teams", "settings", "opponents")
METRICS = (
    *("steps", "seconds", "cpu_seconds", "team", "reward"),
    *("episodes", "episode_ticks", "episode_reward", "episode_group_reward", "survival"),
    *("value_loss", "entropy", "clipped", "value", "exploration"),
)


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

    def begin(self) -> None:
        """Remove what an earlier training wrote here, and nothing else."""
        snapshots = self.snapshots().values()
        kept = [file for each in snapshots for file in each.glob(f"{TRAINING_STEM}*{SUFFIX}")]
        latest = {self.path / file.name for file in kept}
        events = self.tensorboard.glob("events.out.tfevents.*")
        for file in (self.checkpoint, self.summary, *latest, *kept, *events):
            file.unlink(missing_ok=True)
        for emptied in {file.parent for file in kept}:
            if not any(emptied.iterdir()):
                emptied.rmdir()
        self._start_metrics()

    def save_policies(self, teams: dict[str, Weights], by_team: bool, steps: int | None) -> None:
        """As the latest, and with `steps` as a snapshot too."""
        snapshot = [] if steps is None else [self.path / "snapshots" / f"{steps:012d}"]
        for folder in (*snapshot, self.path):
            for team, weights in teams.items():
                if by_team:
                    weights.save(policy_file(folder, TRAINING_STEM, team))
                if len(teams) == 1:
                    weights.save(policy_file(folder, TRAINING_STEM))

    def save_summary(self, summary: dict[str, Any]) -> None:
        with replacing(self.summary) as draft:
            draft.write_text(json.dumps(summary, indent=2) + "\n")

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

    def save_checkpoint(self, notes: dict[str, Any], tensors: dict[str, Any]) -> None:
        from safetensors.torch import save

        notes = notes | {"format": CHECKPOINT_FORMAT, "metrics_bytes": self.metrics.stat().st_size}
        with replacing(self.checkpoint) as draft:
            draft.write_bytes(save(tensors, {CHECKPOINT_KEY: json.dumps(notes)}))

    def load_checkpoint(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """What `save_checkpoint` was given."""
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
            self._start_metrics()
        os.truncate(self.metrics, min(notes["metrics_bytes"], self.metrics.stat().st_size))

    def damaged(self) -> TerrariumError:
        return TerrariumError(f"{self.checkpoint} is damaged. Remove it, and train afresh.")

    def _start_metrics(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self.metrics.write_text(",".join(METRICS) + "\r\n", newline="")


def _cell(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else csv_cell(value)
