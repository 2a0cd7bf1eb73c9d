"""Compares policies with each other and with the controls, on the same worlds."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ...engine.errors import TerrariumError
from ...scenarios.scenario import Scenario
from ...scenarios.simulation import ScenarioLike
from ..experiments.evaluators import evaluator_measures
from ..outputs import check_folder
from ..runner import Runner
from .learning_curves import SNAPSHOT_WORLDS, across_seeds, learning_curve, training_of
from .lineup import Contenders, line_up
from .meter import Run, sample_ticks
from .summary import FORMAT, mod_stamps, stamp, summarise
from .trials import MAX_RUNS, Trial, Work, checked_seeds, play_trials, workers_for

DEFAULT_SEEDS: range = range(501, 511)


def evaluate(
    scenario: ScenarioLike = "survival",
    policies: Contenders = None,
    *,
    seeds: Iterable[int] = DEFAULT_SEEDS,
    controls: bool | Iterable[str] = True,
    measures: Mapping[str, Any] | None = None,
    mods: Iterable[Any] = (),
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    force: bool = False,
    workers: int | None = 1,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """What `terrarium eval --json` prints: `result["policies"]["greedy"]["survival"]["mean"]`.

    `policies` is one policy or a list. Each is a name, a file, a training folder, a `Policy`, a
    dict of those by group, or a pair of a label and one of those. `controls` may list some by
    name. `out` is a folder for the report. With `workers=None` large jobs use every core.
    `progress` gets the share done.
    """
    if out is not None:
        check_folder(Path(out), force)
    scenario = Scenario.load(scenario, overrides=overrides, mods=mods)
    seeds = checked_seeds(seeds)
    measures = {**(measures or {}), **evaluator_measures(scenario)}
    lineup = line_up(scenario, policies, controls, measures)
    if len(lineup.trials) * len(seeds) > MAX_RUNS:
        raise TerrariumError(
            f"{len(lineup.trials)} policies and controls on {len(seeds):,} worlds is over the "
            f"limit of {MAX_RUNS:,} runs. Use fewer seeds or controls."
        )
    work: list[Work] = [((name, None), trial, seeds) for name, trial in lineup.trials.items()]
    named = list(scenario.blueprint.registry["policy"])
    trainings = {
        name: training
        for name, choice in lineup.asked.items()
        if (training := training_of(choice, named))
    }
    for name, training in trainings.items() if out is not None else ():
        for steps, choice in training.snapshots.items():
            trial = Trial.of(scenario, choice, measures=measures)
            work.append(((name, steps), trial, seeds[:SNAPSHOT_WORLDS]))

    runs = _play_all(work, workers or workers_for(work), cluster, progress)
    final = {name: runs[name, None] for name in lineup.trials}
    result = {
        "format": FORMAT,
        "scenario": scenario.name,
        "ticks": scenario.ticks,
        "seeds": seeds,
        "actions": scenario.blueprint.actions,
        "controls": [name for name in lineup.trials if name not in lineup.asked],
        "notices": lineup.notices,
        **summarise(final, lineup.rivals, sample_ticks(scenario.ticks)),
    }
    result["training"] = {
        name: learning_curve({steps: runs[name, steps] for steps in training.snapshots})
        for name, training in trainings.items()
        if out is not None and training.snapshots
    }
    result["training_seeds"] = across_seeds(trainings, result["policies"])
    stamps = {name: trial.stamps for name, trial in lineup.trials.items()}
    result["stamp"] = stamp(scenario.settings, mod_stamps(scenario), stamps)
    if out is not None:
        from .report import write_report  # Matplotlib is slow to import

        write_report(result, Path(out))
    return result


def _play_all(
    work: list[Work], workers: int, cluster: str | None, progress: Callable[[float], None] | None
) -> dict[Any, list[Run]]:
    """Stops at the first failure, since figures with a world missing would not be comparable."""
    total = sum(len(seeds) for _, _, seeds in work)
    found: dict[Any, dict[int, Run]] = {tag: {} for tag, _, _ in work}
    with Runner(workers, cluster, progress and (lambda done: progress(done / total))) as runner:
        for played in play_trials(runner, work, isolate=False):
            if played.error is not None:
                problem = f"Under the policy {played.tag[0]!r}: {played.error}"
                raise TerrariumError(problem) from played.exception
            found[played.tag].update(zip(played.seeds, played.runs, strict=True))
    return {tag: [found[tag][seed] for seed in seeds] for tag, _, seeds in work}
