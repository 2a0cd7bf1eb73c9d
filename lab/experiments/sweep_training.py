"""One run of a training sweep: train a policy or go on training it, and measure it."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...engine.errors import unknown
from ...scenarios.policies import EXTERNAL
from ...scenarios.scenario import Scenario
from ..evaluation.summary import digest, samples_of
from ..evaluation.trials import Trial, play
from ..runner import progress_within, report_progress
from ..training.folder import TrainingFolder
from ..training.plan import check_device, make_plan

OPTIONS = ("algo", "minutes", "steps", "teams", "device")
TRAINING_SHARE = 0.97  # of a run's progress


@dataclass(frozen=True)
class Course:
    """A training, but for its seed. The learners of `trial` are EXTERNAL."""

    trial: Trial
    options: dict[str, Any]  # for `train`
    worlds: Sequence[int]  # the seeds on which the policy is measured

    @classmethod
    def of(
        cls,
        scenario: Scenario,
        opponents: Any,
        options: Mapping[str, Any],
        seed: int,
        worlds: Sequence[int],
        **trial_options: Any,
    ) -> "Course":
        """Raises TerrariumError if `train` would refuse it."""
        for name in options.keys() - set(OPTIONS):
            raise unknown("training option", name, OPTIONS)
        algo, minutes, steps, teams, device = map(options.get, OPTIONS)
        plan = make_plan(scenario, algo, seed, minutes, steps, teams, opponents)
        groups = {group.name: EXTERNAL for group in scenario.blueprint.groups}
        trial = Trial.of(scenario, {**groups, **plan.opponents}, **trial_options)
        settled = (
            plan.algo,
            plan.minutes,
            plan.steps,
            list(plan.teams),
            check_device(device or "auto"),
        )
        return cls(trial, dict(zip(OPTIONS, settled, strict=True)), worlds)


@dataclass(frozen=True)
class Graduate:
    """What a training left."""

    measures: dict[str, float | None]  # means over the worlds
    state_hash: str  # of the last states of all the worlds
    files: dict[str, bytes]  # the training folder, if it has to travel
    replay: bytes  # of the first world, if asked for


def train_and_measure(course: Course, seed: int, home: Path | None) -> Graduate:
    """`home` is the training's folder, or None for a worker that cannot reach it."""
    if home is None:
        with tempfile.TemporaryDirectory(prefix="terrarium-") as name:
            graduate = train_and_measure(course, seed, Path(name))
            found = (path for path in Path(name).rglob("*") if path.is_file())
            files = {path.relative_to(name).as_posix(): path.read_bytes() for path in found}
        return replace(graduate, files=files)

    folder, scenario, specs = TrainingFolder(home), course.trial.scenario, course.trial.specs
    opponents = {group: spec for group, spec in specs.items() if spec != EXTERNAL}
    if not (folder.summary.is_file() and folder.load_summary()["complete"]):
        from ..training.train import train  # PyTorch is slow to import

        train(
            *(scenario, home),
            seed=seed,
            opponents=opponents,
            resume=folder.checkpoint.is_file(),
            force=True,
            on_progress=lambda share, _: report_progress(share * TRAINING_SHARE),
            **course.options,
        )
    folder.checkpoint.unlink(missing_ok=True)
    learned = {group: opponents.get(group, home) for group in specs}
    trial = Trial.of(scenario, learned, measures=course.trial.measures)
    with progress_within(TRAINING_SHARE, 1):
        runs = [run for batch in trial.batches(course.worlds) for run in play(trial, batch)]
        recorded = (
            play(replace(trial, record=True), course.worlds[:1]) if course.trial.record else []
        )
    samples = samples_of([run.flat_values() for run in runs])
    measures = {name: sample.summary()["mean"] for name, sample in samples.items()}
    return Graduate(
        measures | {"training_steps": folder.load_summary()["steps"]},
        digest([run.state_hash for run in runs]),
        {},
        recorded[0].replay if recorded else b"",
    )
