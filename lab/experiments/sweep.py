"""Runs or trains every combination of some settings, on every seed."""

import itertools
import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import __version__
from ...engine.errors import TerrariumError
from ...engine.pool import usable_cores
from ...scenarios.documents import override_document
from ...scenarios.scenario import Scenario
from ...scenarios.simulation import ScenarioLike
from ...systems.policy.learned import NetworkPolicy
from ..evaluation.evaluate import DEFAULT_SEEDS
from ..evaluation.lineup import Contenders, by_name
from ..evaluation.meter import as_number
from ..evaluation.summary import digest, mod_stamps
from ..evaluation.trials import MAX_RUNS, Trial, Work, checked_seeds, play_trials, workers_for
from ..outputs import write_together
from ..runner import Runner
from ..training.folder import TrainingFolder
from .evaluators import evaluator_measures
from .sweep_folder import FINGERPRINT, PLOT, REPLAYS, RESULTS, TRAININGS, Row, SweepFolder
from .sweep_results import POLICY, Cell, plot, results_csv, summarise
from .sweep_training import Course, train_and_measure

MAX_VARIANTS = 10_000


@dataclass(frozen=True)
class _Variant:
    cell: Cell
    trial: Trial
    course: Course | None  # in a training sweep


def sweep(
    scenario: ScenarioLike,
    vary: Mapping[str, Iterable[Any]],
    out: str | Path,
    *,
    seeds: Iterable[int] = range(1, 11),
    policies: Contenders = None,
    train: Mapping[str, Any] | None = None,
    eval_seeds: Iterable[int] = DEFAULT_SEEDS,
    measures: Mapping[str, Any] | None = None,
    plotted: Sequence[str] = (),
    replays: bool = False,
    mods: Iterable[Any] = (),
    overrides: Mapping[str, Any] | None = None,
    force: bool = False,
    workers: int | None = 1,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Fill the folder `out`, or resume there, and return what `terrarium sweep --json` prints.

    `vary` has the values of each dotted key, and `policies` is as for `evaluate`. With `train`,
    such as `{"steps": 10**6}`, the seeds are training seeds, `policies` are opponents, and each
    result is measured on `eval_seeds`. A run that raises is listed under "failures".
    """
    base = Scenario.load(scenario, overrides=overrides, mods=mods)
    policies = list(policies) if isinstance(policies, Iterator) else policies  # read many times
    seeds, worlds = checked_seeds(seeds), checked_seeds(eval_seeds)
    axes = _axes(vary, is_training=train is not None)
    _check_size(axes, len(by_name(base, policies)), len(seeds))
    variants = []
    networks: dict[tuple[str, str], NetworkPolicy] = {}
    for values in itertools.product(*axes.values()):
        changes = dict(zip(axes, values, strict=True))
        varied = Scenario.load(base, overrides=changes)
        extra = {**(measures or {}), **evaluator_measures(varied)}
        for name, choice in by_name(varied, policies).items():
            if train is None:
                course, trial = None, Trial.of(varied, choice, measures=extra, record=replays)
            else:
                course = Course.of(
                    varied, choice, train, max(seeds), worlds, measures=extra, record=replays
                )
                trial = course.trial
                name = course.options["algo"] + f" against {name}" * bool(choice)
            for group, spec in trial.specs.items():
                if type(spec) is NetworkPolicy:  # or each variant would hold a copy of the weights
                    trial.specs[group] = networks.setdefault((spec.name, spec.hash), spec)
            variants.append(_Variant(changes | {POLICY: name}, trial, course))
    work: list[Work] = [(index, variant.trial, seeds) for index, variant in enumerate(variants)]
    workers = workers or (workers_for(work) if train is None else usable_cores())

    folder, cells = SweepFolder(Path(out)), [variant.cell for variant in variants]
    # The cluster comes first, so that a wrong address stops a forced sweep before it discards any.
    with (
        Runner(workers, cluster, progress and (lambda done: progress(done / total))) as runner,
        folder.opened(_plan(base, axes, variants), len(variants), force),
    ):
        work = [
            (index, trial, [seed for seed in seeds if not _is_done(folder, index, seed, replays)])
            for index, trial, _ in work
        ]
        total = sum(len(left) for _, _, left in work)
        if train is None:
            ended = _play(runner, work)
        else:
            ended = _train(runner, work, variants, folder.path.absolute(), cluster is None)
        try:
            for rows, files in ended:
                write_together(folder.path, files)
                folder.add(rows)
        finally:  # so that an interrupted sweep shows what it has
            rows = [folder.rows[key] for key in sorted(folder.rows)]
            write_together(folder.path, {RESULTS: results_csv(cells, rows)})
        summaries = summarise(cells, rows, base.blueprint.actions, plotted)
        if summaries[0]["measures"]:
            write_together(folder.path, {PLOT: plot(summaries)})
    return {
        "scenario": base.name,
        "results": str(folder.path / RESULTS),
        "runs": len(rows),
        "resumed": len(variants) * len(seeds) - total,
        "failures": [
            {"settings": cells[row.variant], "seed": row.seed, "error": row.error}
            for row in rows
            if row.error
        ],
        "summary": summaries,
    }


def _axes(vary: Mapping[str, Iterable[Any]], is_training: bool) -> dict[str, list[Any]]:
    axes = {}
    for key, given in vary.items():
        is_listed = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        listed = list(itertools.islice(given, MAX_VARIANTS + 1)) if is_listed else []
        values = axes[key] = override_document("values", listed).data["values"]
        if key == POLICY:
            raise TerrariumError("To compare policies, repeat --policy.")
        if key.startswith("training.") and not is_training:
            raise TerrariumError(f"{key} changes no run. It can be varied only with --train.")
        if not 0 < len(values) == len(set(map(repr, values))):
            raise TerrariumError(f"Give {key} a list of values, each once, such as 30,60,120.")
    return axes


def _check_size(axes: Mapping[str, list[Any]], policies: int, seeds: int) -> None:
    count = math.prod(map(len, axes.values())) * policies
    if count > MAX_VARIANTS or count * seeds > MAX_RUNS:
        raise TerrariumError(
            f"That is {count:,} combinations and {count * seeds:,} runs. A sweep may have "
            f"{MAX_VARIANTS:,} and {MAX_RUNS:,}: split it."
        )


def _plan(base: Scenario, axes: Mapping[str, Any], variants: Sequence[_Variant]) -> dict[str, Any]:
    """All that the rows depend on, so that a sweep resumes only as it began."""
    first, described = variants[0], []
    for variant in variants:
        scenario = variant.trial.scenario
        training = variant.course and scenario.blueprint.settings["training"].model_dump()
        described.append([scenario.settings, mod_stamps(scenario), variant.trial.stamps, training])
    return {
        "terrarium": __version__,
        "vary": {"keys": list(axes), **axes},
        "train": first.course and {**first.course.options, "eval_seeds": first.course.worlds},
        "policies": list(dict.fromkeys(variant.cell[POLICY] for variant in variants)),
        "weights": sorted({g["hash"] for v in variants for g in v.trial.stamps.values()} - {""}),
        "mods": {mod.name: mod.hash for mod in base.mods},
        "measures": list(first.trial.measures),
        "settings": base.settings,
        "training": described[0][3],
        FINGERPRINT: digest(described),
    }


def _is_done(folder: SweepFolder, variant: int, seed: int, needs_replay: bool) -> bool:
    row = folder.rows.get((variant, seed))
    if row is None or row.error:
        return False
    return not needs_replay or (folder.path / row.files.get("replay", "")).is_file()


Ended = tuple[list[Row], dict[str, bytes]]  # rows, and the files that they name


def _play(runner: Runner, work: list[Work]) -> Iterator[Ended]:
    for played in play_trials(runner, work):
        if played.error is not None:
            yield [Row(variant=played.tag, seed=played.seeds[0], error=played.error)], {}
            continue
        rows: list[Row] = []
        files: dict[str, bytes] = {}
        for run in played.runs:
            measures = {name: as_number(value) for name, value in run.flat_values().items()}
            row = Row(
                variant=played.tag, seed=run.seed, measures=measures, state_hash=run.state_hash
            )
            rows.append(row)
            files |= _attach_replay(row, run.replay)
        yield rows, files


def _train(
    runner: Runner, work: list[Work], variants: Sequence[_Variant], out: Path, is_local: bool
) -> Iterator[Ended]:
    """Local workers train in the sweep's folder, so that its checkpoints outlast them."""
    for index, _, seeds in work:
        for seed in seeds:
            row = Row(variant=index, seed=seed)
            home = out / TRAININGS / row.name if is_local else None
            runner.submit(train_and_measure, variants[index].course, seed, home, tag=row)
    for outcome in runner.outcomes():
        row, graduate, files = outcome.tag, outcome.value, {}
        if outcome.error is not None:
            row.error = outcome.error
        else:
            row.measures, row.state_hash = graduate.measures, graduate.state_hash
            place = row.files["training"] = f"{TRAININGS}/{row.name}"
            if not is_local and TrainingFolder(out / place).checkpoint.is_file():
                shutil.rmtree(out / place)  # an unfinished local try would mix with this one
            files = {f"{place}/{name}": content for name, content in graduate.files.items()}
            files |= _attach_replay(row, graduate.replay)
        yield [row], files


def _attach_replay(row: Row, replay: bytes) -> dict[str, bytes]:
    if not replay:
        return {}
    row.files["replay"] = f"{REPLAYS}/{row.name}.replay"
    return {row.files["replay"]: replay}
