"""`train`: spends a budget on a scenario, keeping policies, metrics and a checkpoint."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from ... import __version__
from ...engine.errors import TerrariumError
from ...scenarios.policies import PolicySpec
from ...scenarios.scenario import Scenario
from ...scenarios.simulation import ScenarioLike
from ...systems.policy.policy_file import Weights
from ..outputs import check_folder
from .folder import TrainingFolder
from .network import Hardware
from .plan import Plan, make_plan
from .trainer import Trainer

# Shares of the budget. Most is learned early, so the first snapshots are closer together.
SNAPSHOTS = (0.01, 0.02, 0.05, *(tenth / 10 for tenth in range(1, 11)))
METRIC_ROWS = 200
CHECKPOINT_SECONDS = 60
# What a resumed training must share with the one that it continues.
MUST_MATCH = {
    "scenario_hash": "the scenario's settings or mods",
    "algo": "--algo",
    "seed": "--seed",
    "teams": "--team",
    "settings": "the [training] settings",
    "opponents": "the fixed policies",
}

Metrics = list[dict[str, Any]]  # a row of metrics.csv for each team
Listener = Callable[[float, Metrics], None]


def train(
    scenario: ScenarioLike,
    out: str | Path,
    *,
    algo: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    teams: Iterable[str | int] | None = None,
    opponents: Mapping[str, PolicySpec] | None = None,
    device: str = "auto",
    threads: int = 1,
    tensorboard: bool = False,
    resume: bool = False,
    force: bool = False,
    mods: Iterable[Any] = (),
    overrides: Mapping[str, Any] | None = None,
    on_progress: Listener | None = None,
) -> dict[str, Any]:
    """Train a policy for each learning team into the folder `out`, and return `training.json`.

    `opponents` gives groups a fixed policy. `on_progress` gets the share of the budget that is
    spent and the newest metrics. Ctrl-C saves, and then raises KeyboardInterrupt.
    """
    loaded = Scenario.load(scenario, overrides=overrides, mods=mods)
    folder = TrainingFolder(Path(out))
    if resume:
        notes, saved = folder.load_checkpoint()
        with _reading(folder):
            algo, teams = algo or notes["algo"], teams or notes["teams"]
            seed = notes["seed"] if seed is None else seed
            if minutes is None and steps is None:
                minutes, steps = notes["budget"]["minutes"], notes["budget"]["steps"]
    elif folder.checkpoint.is_file() and not force:
        raise TerrariumError(
            f"{out} holds a training. Add --resume to continue it, or --force to replace it."
        )
    else:
        check_folder(folder.path, force)
    plan = make_plan(loaded, algo, seed, minutes, steps, teams, opponents)
    _protect_opponents(folder, plan)
    hardware = Hardware.choose(device, plan.settings.precision)

    with ExitStack() as stack:
        run = _Run(Trainer(plan, hardware, threads), folder, hardware, threads)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        listeners = [on_progress] if on_progress else []
        open_board = _tensorboard(folder) if tensorboard else None
        if resume:
            with _reading(folder):
                run.resume(notes, saved)
        else:
            run.save(snapshot=True, afresh=True)
        if open_board:
            listeners.append(stack.enter_context(open_board))
        run.spend_budget(listeners, stack.enter_context(_deferring_interrupts()))
    return run.summary()


class _Run:
    """A trainer on the clock, writing to a folder."""

    def __init__(
        self, trainer: Trainer, folder: TrainingFolder, hardware: Hardware, threads: int
    ) -> None:
        self.trainer, self.plan, self.folder = trainer, trainer.plan, folder
        self.seconds = self.cpu_seconds = 0.0
        self.facts = self.plan.describe() | {
            "opponents": trainer.opponents(),
            "device": hardware.device.type,
            "precision": str(hardware.dtype).removeprefix("torch."),
            "threads": threads,
            "versions": {"terrarium": __version__, "torch": str(torch.__version__)},
        }

    @property
    def progress(self) -> float:
        return self.plan.progress(self.trainer.steps, self.seconds)

    def spend_budget(self, listeners: list[Listener], interrupted: threading.Event) -> None:
        began, cpu_began = time.monotonic() - self.seconds, time.process_time() - self.cpu_seconds
        saved_at = self.seconds
        while (before := self.progress) < 1:
            self.trainer.advance(before)
            self.seconds = time.monotonic() - began
            self.cpu_seconds = time.process_time() - cpu_began
            now, stopping = self.progress, interrupted.is_set()
            snapshot = any(before < mark <= now for mark in SNAPSHOTS)
            saving = snapshot or stopping or self.seconds > saved_at + CHECKPOINT_SECONDS
            if saving or int(now * METRIC_ROWS) > int(before * METRIC_ROWS):
                rows = [self._spent() | row for row in self.trainer.take_metrics()]
                self.folder.add_metrics(rows)
                if saving:
                    self.save(snapshot=snapshot)
                    saved_at = self.seconds
                for listener in listeners:
                    listener(now, rows)
            if stopping:
                raise KeyboardInterrupt

    def summary(self) -> dict[str, Any]:
        return self.facts | self._spent() | {"complete": self.progress >= 1}

    def save(self, *, snapshot: bool, afresh: bool = False) -> None:
        summary, learners = self.summary(), self.trainer.learners
        policies: dict[str | None, Weights] = {}
        for team, learner in learners.items():
            weights = learner.network.weights()
            card = weights.card.model_copy(update={"training": summary | {"team": team}})
            if len({group.team_name for group in self.plan.scenario.blueprint.groups}) > 1:
                policies[team] = Weights(card, weights.tensors)
            if len(learners) == 1:
                policies[None] = Weights(card, weights.tensors)
        self.folder.save(summary, policies, self.trainer.saved(), snapshot=snapshot, afresh=afresh)

    def resume(self, notes: dict[str, Any], saved: dict[str, torch.Tensor]) -> None:
        if changed := [text for key, text in MUST_MATCH.items() if notes[key] != self.facts[key]]:
            raise TerrariumError(
                f"This differs from the training in {self.folder.path} in {' and '.join(changed)}. "
                "Repeat the command that started it, with --resume."
            )
        self.trainer.resume(saved)
        self.seconds, self.cpu_seconds = float(notes["seconds"]), float(notes["cpu_seconds"])
        self.folder.rewind_metrics(notes)

    def _spent(self) -> dict[str, Any]:
        return {
            "steps": self.trainer.steps,
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
        }


def _protect_opponents(folder: TrainingFolder, plan: Plan) -> None:
    for group, spec in plan.opponents.items():
        path = Path(spec) if isinstance(spec, str | Path) else None
        if path and path.exists() and path.resolve().is_relative_to(folder.path.resolve()):
            raise TerrariumError(
                f"The policy of {group!r} is in {folder.path}, where training would replace it. "
                "Train into another folder."
            )


@contextmanager
def _reading(folder: TrainingFolder) -> Iterator[None]:
    """Blames the checkpoint for what goes wrong while its contents are put to use."""
    try:
        yield
    except (KeyError, ValueError, TypeError, RuntimeError) as error:
        raise folder.damaged() from error


@contextmanager
def _deferring_interrupts() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that the update in hand can finish and be saved."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def note(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    usual = {
        number: signal.signal(number, note)
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is not signal.SIG_IGN  # as in a sweep's worker
    }
    try:
        yield asked
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _tensorboard(folder: TrainingFolder) -> AbstractContextManager[Listener]:
    """A context that gives a listener. It fails now if the extra is missing, but writes later."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise TerrariumError(
            "TensorBoard is an extra. Install it: pip install 'terrarium-ecs[tensorboard]'"
        ) from None

    @contextmanager
    def writing() -> Iterator[Listener]:
        board: Any = SummaryWriter

        def write(_: float, rows: Metrics) -> None:
            for row in rows:
                for name in row.keys() - {"team", "steps"}:
                    writer.add_scalar(f"{name}/{row['team']}", row[name], row["steps"])

        with board(folder.tensorboard) as writer:
            yield write

    return writing()
