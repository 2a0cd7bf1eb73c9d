import numpy as np
import pytest

from terrarium.lab.evaluation.statistics import Sample

T3 = 3.182446  # Student's 97.5% point with three degrees of freedom


def test_a_mean_has_students_interval_and_leaves_out_missing_values():
    summary = Sample([1, 2, None, 3, 6]).summary()
    sd = (14 / 3) ** 0.5
    assert (summary["mean"], summary["sd"]) == pytest.approx((3, sd))
    assert summary["interval"] == pytest.approx([3 - T3 * sd / 2, 3 + T3 * sd / 2])
    assert summary["per_seed"] == [1, 2, None, 3, 6]


def test_one_world_gives_no_interval_and_no_verdict():
    assert Sample([4]).summary() == {"mean": 4, "sd": None, "interval": None, "per_seed": [4]}
    assert Sample([4]).minus(Sample([1])) == {"mean": 3, "interval": None, "separate": None}
    assert Sample([4, None]).minus(Sample([None, 1])) is None


def test_a_precision_pools_its_counts():
    summary = Sample([(1, 1), (9, 99), (0, 0)]).summary()
    assert (summary["mean"], summary["hits"], summary["tries"]) == (0.1, 10, 100)
    assert summary["per_seed"] == [1, 9 / 99, None]


def test_pairing_finds_a_difference_that_the_worlds_would_hide():
    low, high = Sample([10, 50, 90, 30]), Sample([11, 52, 91, 32])
    gap = high.minus(low)
    assert gap["interval"] == pytest.approx([1.5 - T3 / 12**0.5, 1.5 + T3 / 12**0.5])
    assert gap["separate"] is True
    assert low.minus(low)["separate"] is False


def test_six_hits_in_six_tries_do_not_separate_from_96_percent():
    few, many = Sample([(2, 2), (3, 3), (1, 1)]), Sample([(960, 1000)] * 3)
    assert few.summary()["interval"] == pytest.approx([0.6097, 1], abs=1e-4)  # Wilson's
    assert many.minus(few)["separate"] is False
    assert many.minus(Sample([(1000, 1000)] * 3))["separate"] is True


def test_a_pooled_interval_holds_the_truth_about_95_times_in_100():
    random, held = np.random.default_rng(0), 0
    for _ in range(500):
        tries = random.integers(50, 500, 20)
        hits = random.binomial(tries, random.uniform(0.1, 0.5, 20))
        low, high = Sample(list(zip(hits, tries, strict=True))).summary()["interval"]
        held += low <= 0.3 <= high
    assert 460 <= held <= 490
