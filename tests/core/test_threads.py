import multiprocessing
import sys

import numpy as np
import pytest

import terrarium
from terrarium.engine import pool
from terrarium.engine.jit import kernel
from terrarium.engine.pool import Pool, shareable


@pytest.fixture(autouse=True)
def split_everything(monkeypatch):
    monkeypatch.setattr(pool, "MIN_ROWS_PER_THREAD", 1)
    monkeypatch.setattr(pool, "usable_cores", lambda: 3)


@kernel
def count_up(start, stop, counts):
    if counts[start] < 0:
        raise ValueError("negative")
    counts[start:stop] += 1
    return start, stop, stop == len(counts)


def test_each_part_runs_once_and_reports_in_order():
    threads, counts = Pool(3), np.zeros(10, np.int64)
    shared = shareable(count_up, (counts,))
    for _ in range(2000):
        assert threads.split(shared, 3, 1, 10, (counts,)) == [[1, 4, 0], [4, 7, 0], [7, 10, 1]]
    assert counts.tolist() == [0] + [2000] * 9


def test_an_error_in_any_part_reaches_the_caller():
    threads, counts = Pool(2), np.array([0, -1])
    with pytest.raises(terrarium.TerrariumError, match="threads=1"):
        threads.run(count_up, 2, 2, counts)
    counts[:] = 5
    threads.run(count_up, 2, 2, counts)
    assert counts.tolist() == [6, 6]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_goes_on_without_its_helpers():
    threads, counts = Pool(2), np.zeros(2, np.int64)
    threads.run(count_up, 2, 2, counts)

    def go_on():
        threads.run(count_up, 2, 2, counts)
        sys.exit(int(counts.sum()))

    child = multiprocessing.get_context("fork").Process(target=go_on, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 4


def test_deaths_births_and_resets_are_the_same_on_three_threads():
    harsh = {"needs.thirst_rate": 0.1, "needs.thirst_damage": 0.1, "births.enabled": True}
    one, three = (terrarium.vector_env(worlds=7, threads=n, overrides=harsh) for n in (1, 3))
    rng, resets = np.random.default_rng(0), 0
    for _ in range(120):
        actions = rng.integers(0, 15, (7, one.slots))
        (*expected, info), (*got, _) = one.step(actions), three.step(actions)
        assert all(map(np.array_equal, expected, got))
        resets += info["done"].sum()
    assert resets > 7 and one.snapshot() == three.snapshot()
