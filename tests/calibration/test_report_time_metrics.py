"""Class-wise ECE, selective prediction, intervals and paired tests, against other libraries."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from sklearn.metrics import precision_recall_curve
from torchmetrics.functional.classification import binary_calibration_error

from ctpt import ece
from ctpt.calibration.classwise import sce
from ctpt.calibration.paired import Outcomes, accuracy_difference, ece_difference, mean_difference
from ctpt.calibration.selective import aurc, risk_coverage
from ctpt.calibration.uncertainty import accuracy_interval


def outcomes(seed, shortfall=0.0, count=300):
    rng = np.random.default_rng(seed)
    confidence = rng.uniform(0.3, 1, count)
    return Outcomes(np.arange(count), confidence, rng.random(count) < confidence - shortfall)


def four_standard_errors(p, *draws):
    return 4 * np.sqrt(sum(p * (1 - p) / count for count in draws))


@pytest.mark.parametrize("bins", [1, 15])
def test_sce_is_the_mean_of_torchmetrics_binary_errors(bins, monkeypatch):
    monkeypatch.setattr("ctpt.calibration.classwise._VALUES_AT_ONCE", 500)
    rng = np.random.default_rng(0)
    log_probs, labels = (
        special.log_softmax(2 * rng.normal(size=(400, 6)), 1),
        rng.integers(5, size=400),
    )
    by_class = [
        binary_calibration_error(
            torch.tensor(np.exp(log_probs[:, k])), torch.tensor(labels == k).long(), bins
        )
        for k in range(6)
    ]
    assert sce(log_probs, labels, bins) == pytest.approx(np.mean(by_class))


def test_the_risk_is_one_minus_scikit_learns_precision():
    _, confidence, correct = outcomes(0)
    confidence = confidence.round(2)  # for ties
    precision, _, thresholds = precision_recall_curve(correct, confidence)
    curve = risk_coverage(confidence, correct)
    np.testing.assert_allclose(curve.threshold[::-1], thresholds)
    np.testing.assert_allclose(curve.risk[::-1], 1 - precision[:-1], atol=1e-12)
    risk_at_each_image = 1 - precision[np.searchsorted(thresholds, confidence)]
    assert aurc(confidence, correct) == pytest.approx(risk_at_each_image.mean())
    assert aurc([0.9, 0.8, 0.7], [1, 0, 1]) == pytest.approx((0 + 1 / 2 + 1 / 3) / 3)


@pytest.mark.parametrize("hits", [0, 30, 100])
def test_accuracys_interval_is_scipys_wilson(hits):
    expected = stats.binomtest(hits, 100).proportion_ci(method="wilson")
    assert accuracy_interval(hits / 100, 100) == pytest.approx(expected)


@pytest.mark.parametrize("count", [12, 300])
def test_the_accuracy_test_is_mcnemars_and_repeated_runs_add_nothing(count):
    a, b = outcomes(1, count=count), outcomes(2, 0.08, count)
    exact = stats.binomtest(sum(a.correct & ~b.correct), sum(a.correct != b.correct)).pvalue
    found = accuracy_difference([a], [b])
    assert found.observed == pytest.approx(a.correct.mean() - b.correct.mean())
    assert found.p == pytest.approx(exact, abs=four_standard_errors(exact, 9999))
    assert accuracy_difference([a, a], [b] * 4).p == found.p
    assert accuracy_difference([a], [a]).p == ece_difference([a], [a]).p == 1


def test_the_ece_test_is_scipys_paired_bootstrap():
    a = outcomes(1, 0.1)
    b = a._replace(confidence=a.confidence - 0.02)

    def difference(*x):
        return ece(x[0], x[1], 15) - ece(x[2], x[3], 15)

    data = (*a[1:], *b[1:])
    options = {"paired": True, "n_resamples": 2000, "method": "basic", "random_state": 0}
    drawn = stats.bootstrap(data, difference, **options).bootstrap_distribution
    expected = np.mean(np.abs(drawn - drawn.mean()) >= abs(difference(*data)))
    found = ece_difference([a], [b], bins=15)
    assert found.observed == pytest.approx(difference(*data))
    assert found.p == pytest.approx(expected, abs=four_standard_errors(expected, 2000, 9999))
    assert found.by_chance.std() == pytest.approx(drawn.std(), rel=0.07)  # four standard errors


def test_data_sets_of_one_size_average_as_one_set_of_all_their_images():
    pairs = [(outcomes(seed), outcomes(seed + 1, 0.05)) for seed in (3, 5)]
    found = mean_difference([accuracy_difference([a], [b], i) for i, (a, b) in enumerate(pairs)])
    wins, losses = (sum(sum(x[i].correct & ~x[1 - i].correct) for x in pairs) for i in (0, 1))
    exact = stats.binomtest(wins, wins + losses).pvalue
    assert found.p == pytest.approx(exact, abs=four_standard_errors(exact, 9999))
