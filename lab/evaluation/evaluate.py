"""Compares policies with each other and with the controls, on the same worlds."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...engine.errors import TerrariumError
from ...scenarios.scenario import Scenario
from ...scenarios.simulation import ScenarioLike
from ..experiments.evaluators import evaluator_measures
from ..runner import Runner
from .lineup import Contenders, line_up
from .meter import Run, sample_ticks
from .summary import FORMAT, stamp, summarise
from .trials import Work, play_trials, workers_for

DEFAULT_SEEDS = range(501, 511)


def evaluate(
    scenario: ScenarioLike = "survival",
    policies: Contenders = None,
    *,
    seeds: Iterable[int] = DEFAULT_SEEDS,
    controls: bool | Iterable[str] = True,
    measures: Mapping[str, Any] | None = None,
    mods: Iterable[Any] = (),
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = 1,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """What `terrarium eval --json` prints: `result["policies"]["greedy"]["survival"]["mean"]`.

    `policies` is one policy or a list. Each is a name, a file, a training folder, a `Policy`, a
    dict of those by group, or a pair of a label and one of those. `controls` may list some by
    name. With `workers=None` large jobs use every core. `progress` gets the share done.
    """
    scenario = Scenario.load(scenario, overrides=overrides, mods=mods)
    seeds = checked_seeds(seeds)
    measures = {**(measures or {}), **evaluator_measures(scenario)}
    lineup = line_up(scenario, policies, controls, measures)
    work: list[Work] = [(name, trial, seeds) for name, trial in lineup.trials.items()]
    runs = _play_all(work, workers or workers_for(work), cluster, progress)
    return {
        "format": FORMAT,
        "scenario": scenario.name,
        "ticks": scenario.ticks,
        "seeds": seeds,
        "controls": [name for name in lineup.trials if name not in lineup.asked],
        "notices": lineup.notices,
        **summarise(runs, lineup.rivals, sample_ticks(scenario.ticks)),
        "stamp": {
            **stamp(scenario.settings, mod_stamps(scenario)),
            "policies": {name: trial.stamps for name, trial in lineup.trials.items()},
        },
    }


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    valid = [int(seed) if hasattr(seed, "__index__") else seed for seed in seeds]
    if not valid or len(set(valid)) < len(valid):
        raise TerrariumError("Give at least one seed, and each only once.")
    return valid


def mod_stamps(scenario: Scenario) -> list[dict[str, str]]:
    return [{"name": mod.name, "origin": mod.origin, "hash": mod.hash} for mod in scenario.mods]


def _play_all(
    work: list[Work], workers: int, cluster: str | None, progress: Callable[[float], None] | None
) -> dict[Any, list[Run]]:
    """Stops at the first failure, since figures with a world missing would not be comparable."""
    total = sum(len(seeds) for _, _, seeds in work)
    found: dict[Any, dict[int, Run]] = {tag: {} for tag, _, _ in work}
    with Runner(workers, cluster, progress and (lambda done: progress(done / total))) as runner:
        for played in play_trials(runner, work, isolate=False):
            if played.error is not None:
                raise TerrariumError(f"Under {played.tag}: {played.error}") from played.exception
            found[played.tag].update(zip(played.seeds, played.runs, strict=True))
    return {tag: [found[tag][seed] for seed in seeds] for tag, _, seeds in work}
