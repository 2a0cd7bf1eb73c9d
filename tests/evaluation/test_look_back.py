"""The history behind the measures of meals."""

import tracemalloc

import numpy as np
import pytest

from terrarium.lab.evaluation import look_back
from terrarium.lab.evaluation.look_back import LookBack, Places

CELL = np.dtype([("x", "i4"), ("y", "i4")])


def history(seed, ticks, founders, worlds=3, turnover=0.1):
    """Entities that walk, jump, die and are born. A row is (world, id, x, y)."""
    random = np.random.default_rng(seed)
    rows, next_id = np.zeros((0, 4), np.int32), 1
    for tick in range(ticks):
        rows = rows[random.random(len(rows)) > turnover]
        rows[:, 2:] += random.integers(-1, 2, (len(rows), 2))
        jumpers = random.random(len(rows)) < turnover
        rows[jumpers, 2:] += random.integers(-9, 10, (jumpers.sum(), 2))
        born = random.integers(0, 4096, (random.poisson(founders * turnover ** (tick > 0)), 4))
        born[:, 0] %= worlds
        born[:, 1], next_id = next_id + np.arange(len(born)), next_id + len(born)
        rows = np.concatenate([rows, born], dtype=np.int32)
        rows = rows[rows[:, 0].argsort(kind="stable")]
        starts = np.searchsorted(rows[:, 0], np.arange(worlds + 1))
        yield Places(starts, rows[:, 1].copy(), rows[:, 2:].copy().view(CELL)[:, 0])


@pytest.mark.parametrize("large", [0, 12, 1000])  # always, sometimes and never as differences
def test_it_gives_back_what_it_was_given(monkeypatch, large):
    monkeypatch.setattr(look_back, "LARGE", large)
    past, given = LookBack(4), []
    for places in history(large, 300, 12):
        past.add(places)
        given.append([array.tolist() for array in places])
        then = past.then and [array.tolist() for array in past.then]
        assert then == (given[-5] if len(given) > 4 else None)


def test_a_large_table_takes_about_a_byte_an_entity_and_tick():
    past, ticks = LookBack(100), history(0, 42, 60_000, turnover=0.001)
    past.add(next(ticks))
    past.add(next(ticks))
    tracemalloc.start()
    for places in ticks:
        past.add(places)
    del places
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 40 * 60_000
