"""Runs jobs in this process, on local processes or on a Dask cluster.

It is the one runner under `eval`, `bench` and `sweep`.
"""

import logging
import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import cloudpickle

from .. import __version__
from ..engine.errors import TerrariumError

MAX_WORKERS = 1024
ATTEMPTS = 3  # at a job whose worker dies under it
PROGRESS_PAUSE = 0.2  # seconds between a worker's reports
CONNECT_TIMEOUT = 15  # seconds

Reply = tuple[Any, str | None, BaseException | None]  # an Outcome without its tag
_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


@dataclass(frozen=True)
class Outcome:
    """How a job ended. `error` is None if it returned `value`."""

    tag: Any
    value: Any
    error: str | None
    exception: BaseException | None  # only from a job that ran in this process


@dataclass(eq=False)
class _Job:
    call: tuple[Callable[..., Any], tuple[Any, ...]]
    tag: Any
    weight: float
    attempts: int = 0


def report_progress(share: float) -> None:
    """For a running job: say what share of it is done."""
    if listener := _listener.get():
        listener(share)


@contextmanager
def progress_within(start: float, stop: float) -> Iterator[None]:
    """For a job with stages: what is reported inside counts as this part of the whole."""
    outer = _listener.get()
    token = _listener.set(outer and (lambda share: outer(start + share * (stop - start))))
    try:
        yield
    finally:
        _listener.reset(token)


class Runner:
    """Submit jobs, then read `outcomes()`, inside a `with` block.

    With one worker and no cluster, jobs run in this process. Otherwise they are pickled.
    `progress` is called with the summed weights of the work done so far.
    """

    def __init__(
        self,
        workers: int = 1,
        cluster: str | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        if not 1 <= workers <= MAX_WORKERS:
            raise TerrariumError(f"workers must be from 1 to {MAX_WORKERS:,}, not {workers}.")
        self._workers = workers
        self._client = None if cluster is None else _connect(cluster)
        self._progress = progress or (lambda _: None)
        self._waiting: deque[_Job] = deque()
        self._processes: list[_Process] = []
        self._done = 0.0

    def submit(
        self, function: Callable[..., Any], *arguments: Any, tag: Any = None, weight: float = 1
    ) -> None:
        """Queue `function(*arguments)`. It may be called while the outcomes are being read."""
        self._waiting.append(_Job((function, arguments), tag, weight))

    def outcomes(self) -> Iterator[Outcome]:
        """Each job's outcome, as it finishes. A job that raises does not stop the others."""
        if self._client is not None:
            replies = self._on_cluster(self._client)
        else:
            replies = self._here() if self._workers == 1 else self._on_processes()
        for job, reply in replies:
            self._done += job.weight
            self._progress(self._done)
            yield Outcome(job.tag, *reply)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.end()
        if self._client is not None:
            self._client.close()

    def _here(self) -> Iterator[tuple[_Job, Reply]]:
        def listen(share: float) -> None:
            self._progress(self._done + share * job.weight)

        while self._waiting:
            job = self._waiting.popleft()
            token = _listener.set(listen)
            try:
                reply = _attempt(job.call[0], *job.call[1])
            finally:
                _listener.reset(token)
            yield job, reply

    def _on_processes(self) -> Iterator[tuple[_Job, Reply]]:
        while True:
            self._hand_out()
            busy: dict[Any, _Process] = {
                each.connection: each for each in self._processes if each.job
            }
            if not busy:
                return
            for connection in multiprocessing.connection.wait(list(busy)):
                process = busy[connection]
                job = process.job
                assert job is not None
                try:
                    message = process.connection.recv()
                except (EOFError, OSError):
                    process.end()
                    self._processes.remove(process)
                    if job.attempts < ATTEMPTS:
                        self._waiting.appendleft(job)
                    else:
                        yield job, _died(f" (exit code {process.process.exitcode})")
                    continue
                if isinstance(message, float):
                    process.underway = message * job.weight
                    self._progress(self._done + sum(each.underway for each in self._processes))
                else:
                    process.job, process.underway = None, 0.0
                    yield job, pickle.loads(message)

    def _hand_out(self) -> None:
        idle = [each for each in self._processes if each.job is None]
        while len(idle) < len(self._waiting) and len(self._processes) < self._workers:
            self._processes.append(_Process())
            idle.append(self._processes[-1])
        for process in idle[: len(self._waiting)]:
            process.job = job = self._waiting.popleft()
            job.attempts += 1
            with suppress(OSError):  # a dead worker is noticed when its reply is read
                process.connection.send_bytes(_pack(job))

    def _on_cluster(self, client: Any) -> Iterator[tuple[_Job, Reply]]:
        import distributed

        if self._waiting and not client.nthreads():
            logging.getLogger("terrarium").warning("Waiting for workers to join the scheduler.")
        jobs: dict[str, _Job] = {}
        finishing: Any = distributed.as_completed(loop=client.loop)  # type: ignore[no-untyped-call]
        while self._waiting or jobs:
            while self._waiting:
                job = self._waiting.popleft()
                future = client.submit(_run_remotely, __version__, _pack(job), pure=False)
                jobs[future.key] = job
                finishing.add(future)
            future = next(finishing)
            try:
                reply = pickle.loads(future.result())
            except distributed.KilledWorker:
                reply = _died("")
            except Exception as error:
                raise TerrariumError(
                    f"The cluster failed: {describe_error(error)}\nCheck that its scheduler is "
                    "running, and that it and each worker have this version of Terrarium."
                ) from error
            future.release()
            yield jobs.pop(future.key), reply


class _Process:
    """A worker with one job at a time, so that a crash is laid to that job alone."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with _clean_start():
            self.process.start()
        theirs.close()
        self.job: _Job | None = None
        self.underway = 0.0  # the weight of what it has done of its job

    def end(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


@contextmanager
def _clean_start() -> Iterator[None]:
    """A process started inside is deaf to Ctrl-C, and does not run the user's script again.

    It has no need to: what the script defines is pickled by value.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)
            )
        stack.callback(sys.modules.update, __main__=sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        yield


def describe_error(error: BaseException) -> str:
    """The cause, and for an unforeseen error the line that raised it."""
    if isinstance(error, TerrariumError):
        return str(error)
    what = "".join(traceback.format_exception_only(error)).rstrip()
    frames = traceback.extract_tb(error.__traceback__)
    return f"{what} ({frames[-1].filename}, line {frames[-1].lineno})" if frames else what


def _attempt(function: Callable[..., Any], *arguments: Any) -> Reply:
    try:
        return function(*arguments), None, None
    except (Exception, SystemExit) as error:
        return None, describe_error(error), error


def _pack(job: _Job) -> bytes:
    try:
        return bytes(cloudpickle.dumps(job.call))
    except (TypeError, pickle.PicklingError) as error:
        raise TerrariumError(
            f"This work cannot be sent to another process: {error}. Use one worker."
        ) from error


def _run_packed(packed: bytes) -> bytes:
    """Unpacks and packs by itself, so that a failure to do either is the job's own error."""

    def run() -> bytes:
        function, arguments = pickle.loads(packed)
        return bytes(cloudpickle.dumps((function(*arguments), None, None)))

    reply, error, _ = _attempt(run)
    return bytes(reply) if error is None else pickle.dumps((None, error, None))


def _run_remotely(version: str, packed: bytes) -> bytes:
    if version != __version__:
        raise TerrariumError(f"A worker has Terrarium {__version__}, and this is {version}.")
    return _run_packed(packed)


def _serve(connection: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.environ["OMP_NUM_THREADS"] = "1"  # the workers already fill the cores
    os.dup2(2, 1)  # a mod's prints must not mix with the command's result
    threading.Thread(target=_end_with_parent, daemon=True).start()
    due = 0.0

    def listen(share: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + PROGRESS_PAUSE
            connection.send(float(share))

    _listener.set(listen)
    with suppress(EOFError, OSError):
        while True:
            connection.send(_run_packed(connection.recv_bytes()))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _died(detail: str) -> Reply:
    return None, f"Its worker died at each try{detail}: a crash, or too little memory.", None


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError as error:
        raise TerrariumError(
            "--cluster needs Dask: pip install 'terrarium-ecs[cluster]'"
        ) from error
    try:
        client: Any = distributed.Client  # it is untyped
        return client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TerrariumError(
            f"No Dask scheduler answers at {address!r}. Start one, and give the address that it "
            "prints, such as tcp://127.0.0.1:8786."
        ) from error
