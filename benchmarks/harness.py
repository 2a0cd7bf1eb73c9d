"""What a benchmark case is made of.

A case is a function in a module of `cases/`, and runs in a process of its own, on one thread
unless it asks for more, in an empty working folder:

    @case
    def stepping() -> Iterator[Figure]:
        yield Figure("Simulation, survival", rate(chunk), "agent-steps/s", peer="snake", goal=2)
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    peer: str | None = None  # the name of the peer's measurement that it is divided by
    goal: float | None = None  # of the ratio if there is a peer, otherwise of the value
    lower_is_better: bool = False


Case = Callable[[], Iterator[Figure]]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function


def rate(
    chunk: Callable[[], float], seconds: float = 1.0, clock: Callable[[], float] = time.process_time
) -> float:
    """Work per second, where `chunk` returns the work it did: the median of 3 after a warm-up."""
    chunk()
    rates = []
    for _ in range(3):
        work, start = 0.0, clock()
        while (spent := clock() - start) < seconds:
            work += chunk()
        rates.append(work / spent)
    return statistics.median(rates)


def rates_by_turns(
    chunks: Sequence[Callable[[], float]],
    turns: int,
    clock: Callable[[], float] = time.process_time,
) -> list[float]:
    """Work per second of each, after a warm-up. Taking turns, they meet the same noise."""
    work, seconds = [0.0] * len(chunks), [0.0] * len(chunks)
    for chunk in chunks:
        chunk()
    for index, chunk in list(enumerate(chunks)) * turns:
        start = clock()
        work[index] += chunk()
        seconds[index] += clock() - start
    return [done / spent for done, spent in zip(work, seconds, strict=True)]


def command_seconds(*arguments: object, repeats: int = 3) -> float:
    """The median wall time of a `terrarium` command. With repeats, after a warm-up."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        start = time.perf_counter()
        command = [sys.executable, "-m", "terrarium", *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times[-repeats:])


def peak_megabytes() -> float:
    """The most memory this process has held. Linux and macOS only."""
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
