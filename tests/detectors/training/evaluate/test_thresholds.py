import numpy as np
import pytest
from scipy.stats import binomtest

from groundwire.detectors.training.evaluate.thresholds import Scored, TooFewLabels, calibrate


def even(scores):
    return Scored(np.array(scores), np.ones(len(scores)))


def test_new_answers_keep_to_the_budget_and_use_nearly_all_of_it():
    rng = np.random.default_rng(0)
    rates = [1 - calibrate(even(rng.random(99)), even([]), 0.05).threshold for _ in range(400)]
    assert 0.045 < np.mean(rates) < 0.053


def test_weights_undo_a_sample_that_favours_flagged_answers():
    rng, rates, covered = np.random.default_rng(0), [], []
    for _ in range(200):
        scores = rng.random(2000)
        kept = scores[(scores > 0.9) | (rng.random(2000) < 0.05)]
        found = calibrate(Scored(kept, np.where(kept > 0.9, 1, 20.0)), even([]), 0.05)
        rates.append(1 - found.threshold)
        covered.append(found.false_alarms.low <= rates[-1] <= found.false_alarms.high)
    assert 0.045 < np.mean(rates) < 0.053
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("hits", [0, 3, 40])
def test_an_even_sample_gets_the_exact_binomial_interval(hits):
    found = even([0.9] * hits + [0.1] * (40 - hits)).flagged(0.5)
    assert (found.low, found.high) == pytest.approx(tuple(binomtest(hits, 40).proportion_ci()), abs=1e-4)


def test_too_few_labels_are_refused_or_warned_of():
    def warning(count):
        return calibrate(even(np.linspace(0, 0.9, count)), even([]), 0.05).warning

    with pytest.raises(TooFewLabels, match="at least 19"):
        warning(18)
    assert "Too few labels" in warning(19)
    assert warning(200) is None


def test_tied_scores_fall_on_the_safe_side():
    assert calibrate(even([0.7] * 100), even([0.7]), 0.05).false_alarms.share == 0
    assert "No threshold" in calibrate(even([1.0] * 100), even([]), 0.05).warning
