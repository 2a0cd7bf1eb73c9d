"""For policies that are training folders: progress over training, and the spread across seeds."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...scenarios.policies import PolicyChoice
from ..training.folder import RECIPE, TrainingFolder
from .meter import Run
from .statistics import Sample
from .summary import samples_of

SNAPSHOT_WORLDS = 10  # the first of an evaluation's seeds, on which snapshots are played


@dataclass(frozen=True)
class Training:
    """The training folder behind a policy."""

    facts: dict[str, Any]
    snapshots: dict[int, PolicyChoice]  # by steps: the policy, with the folder's weights of then


def training_of(choice: PolicyChoice, named: Sequence[str]) -> Training | None:
    """`named` has the policies' names, which come before folders."""
    for spec in choice.values() if isinstance(choice, Mapping) else [choice]:
        if not isinstance(spec, str | Path) or spec in named:
            continue
        folder = TrainingFolder(Path(spec).expanduser())
        if folder.summary.is_file():
            snapshots = {
                steps: _swapped(choice, spec, path) for steps, path in folder.snapshots().items()
            }
            return Training(folder.load_summary(), snapshots)
    return None


def learning_curve(snapshots: Mapping[int, Sequence[Run]]) -> dict[str, Any]:
    """Each measure's mean at each number of steps."""
    samples = [samples_of([run.values for run in runs]) for runs in snapshots.values()]
    means = [{name: each.summary()["mean"] for name, each in found.items()} for found in samples]
    names = dict.fromkeys(name for found in means for name in found)
    return {
        "steps": list(snapshots),
        "measures": {name: [found.get(name) for found in means] for name in names},
    }


def across_seeds(trainings: Mapping[str, Training], policies: Mapping[str, Any]) -> list[Any]:
    """For each set of repeats, a summary in which one training counts as one value."""
    repeats: dict[str, dict[Any, str]] = {}
    for name, training in trainings.items():
        recipe = json.dumps([training.facts[key] for key in RECIPE], sort_keys=True)
        repeats.setdefault(recipe, {}).setdefault(training.facts["seed"], name)
    return [
        {
            "policies": list(names.values()),
            "seeds": list(names),
            "measures": {
                measure: Sample(
                    [policies[name].get(measure, {}).get("mean") for name in names.values()]
                ).summary()
                for measure in policies[next(iter(names.values()))]
            },
        }
        for names in repeats.values()
        if len(names) > 1
    ]


def _swapped(choice: PolicyChoice, old: str | Path, new: Path) -> PolicyChoice:
    if isinstance(choice, Mapping):
        return {group: new if spec == old else spec for group, spec in choice.items()}
    return new
