"""Confidence and thresholds from a few labels."""

import numpy as np
import pytest
import torch
from scipy.stats import binom
from torch.testing import assert_close

from ctpt import Classifier, CtptError, ece
from ctpt.calibration.calibrator import Calibrator
from ctpt.calibration.threshold import find_threshold
from support import CLASSES, picture


def answers(count, overconfidence, seed=0):
    """Log-probabilities that a temperature of `overconfidence` calibrates, and their labels."""
    generator = torch.Generator().manual_seed(seed)
    logits = 3 * torch.randn(count, 10, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    return (overconfidence * logits).log_softmax(1), labels


def error(log_probs, labels):
    confidence, answer = log_probs.exp().max(1)
    return ece(confidence, answer == labels)


@pytest.mark.parametrize("overconfidence", [0.5, 2, 5])
def test_two_hundred_labels_repair_the_confidence_and_keep_every_rank(overconfidence):
    log_probs, labels = answers(5200, overconfidence)
    calibrated = Calibrator.fit(log_probs[:200], labels[:200])(log_probs[200:])
    assert error(calibrated, labels[200:]) < 0.06 < 0.12 < error(log_probs, labels)
    assert calibrated.argsort(1).equal(log_probs[200:].argsort(1))


@pytest.mark.parametrize("count", [1, 50])
def test_easy_images_without_a_mistake_change_little(count):
    log_probs, labels = answers(5000, 1)
    easy = log_probs.amax(1).argsort(descending=True)[:count]
    calibrated = Calibrator.fit(log_probs[easy], log_probs[easy].argmax(1))(log_probs)
    nll = [torch.nn.functional.nll_loss(x, labels) for x in (calibrated, log_probs)]
    assert nll[0] < 1.02 * nll[1]


def test_the_stored_confidences_are_those_that_it_gives():
    log_probs, labels = answers(50, 2)
    calibrator = Calibrator.fit(log_probs, labels)
    assert_close(calibrator(log_probs).amax(1).exp(), calibrator.confidence.float())


@pytest.mark.parametrize("seed", range(5))
def test_a_promise_is_the_lowest_threshold_that_passes_a_binomial_test(seed):
    log_probs, labels = answers(200, 1, seed)
    confidence, correct = log_probs.double().exp().amax(1), log_probs.argmax(1) == labels
    found = find_threshold(confidence, correct, 0.75)
    mistakes = (~correct[confidence.argsort(descending=True)]).cumsum(0).numpy()
    passing = np.flatnonzero(binom.cdf(mistakes, np.arange(1, 201), 0.25) <= 0.05)
    assert found.promised
    assert found.share == pytest.approx((passing.max() + 1) / 200)


def test_too_few_labels_give_an_estimate_and_say_so():
    found = find_threshold(torch.linspace(0.8, 1, 20).double(), torch.ones(20, dtype=bool), 0.95)
    assert (found.promised, found.share) == (False, 0.5)
    assert "too few" in str(found)
    assert "59 answers" in str(found)


def test_labels_are_names_or_indices(vit):
    images, classifier = [picture(seed) for seed in range(6)], Classifier(CLASSES, vit, "static")
    features, indices = classifier.encode(images), [0, 1, 1, 4, 2, 0]
    expected = classifier.calibrate(images, indices).log_probs(features)
    assert not expected.allclose(classifier.log_probs(features), atol=1e-3)
    names = [CLASSES[i].replace("_", " ").upper() for i in indices]
    for labels in (names, np.array(names), np.array(indices), torch.tensor(indices)):
        twice = classifier.calibrate(features, [3] * 6).calibrate(features, labels)
        assert_close(twice.log_probs(features), expected)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["cat", "dgo"], "Did you mean 'dog'"),
        ([0, 5], "from 0 to 4"),
        ([0, 0.5], "whole number"),
        ([0], "2 images, but 1 labels"),
        ("cat", "a list"),
    ],
)
def test_bad_labels_name_their_cause(vit, labels, message):
    with pytest.raises(CtptError, match=message):
        Classifier(CLASSES, vit, "zeroshot").calibrate([picture(0), picture(1)], labels)
