"""Metrics against torchmetrics, and against their definitions where it has none."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torchmetrics.functional import classification as reference
from torchmetrics.functional import mean_squared_error

from ctpt import CtptError, atfd, ece
from ctpt.calibration.metrics import adaptive_ece, mce
from ctpt.calibration.scores import Scores, result_block


@pytest.mark.parametrize("seed", range(20))
def test_scores_agree_with_torchmetrics(seed):
    torch.manual_seed(seed)
    count, classes = [3, 50, 2500][seed % 3], [2, 7, 100][seed // 3 % 3]
    logits = 2.5 * torch.randn(count, classes, dtype=torch.float64)
    logits = logits[torch.randint(count, (count,))]  # repeated rows tie
    labels = torch.multinomial((logits / 2).softmax(-1), 1)[:, 0]
    scores = Scores()
    for rows, truth in zip(logits.log_softmax(-1).split(1100), labels.split(1100), strict=True):
        scores.add(rows.numpy(), truth.numpy())

    given = (logits.softmax(-1), labels, classes)
    f1 = reference.multiclass_f1_score(*given, average=None)
    expected = {
        "accuracy": 100 * reference.multiclass_accuracy(*given, average="micro"),
        "macro_f1": 100 * f1[labels.unique()].mean(),
        "ece": 100 * reference.multiclass_calibration_error(*given, n_bins=20),
        "mce": 100 * reference.multiclass_calibration_error(*given, n_bins=20, norm="max"),
        "nll": F.cross_entropy(logits, labels),
        "brier": classes * mean_squared_error(given[0], F.one_hot(labels, classes)),
    }
    ours = scores.summary()
    for name, value in expected.items():
        assert ours[name] == pytest.approx(value.item(), abs=2e-4), name


@pytest.mark.parametrize("seed", range(20))
def test_ece_on_edges_ties_and_certainty(seed):
    """torchmetrics closes its bins on the other side, so it gets the mirror image."""
    rng = np.random.default_rng(seed)
    confidence = rng.choice(np.arange(1, 33) / 32, 40, p=rng.dirichlet(np.full(32, 0.2)))
    confidence[:3] = 1.0
    correct = rng.random(40) < confidence * 0.9
    mirrored = torch.tensor(1 - confidence), torch.tensor(~correct).long()
    for ours, norm in ((ece, "l1"), (mce, "max")):
        expected = reference.binary_calibration_error(*mirrored, n_bins=16, norm=norm).item()
        assert ours(confidence, correct, bins=16) == pytest.approx(expected)


@pytest.mark.parametrize(
    "convert",
    [list, np.array, np.float32, torch.tensor, lambda xs: [torch.tensor([x]) for x in xs]],
)
def test_bins_are_closed_on_the_right_in_any_type(convert):
    # 0.55 shares a bin with 0.52, not with 0.56; and 1.0 with 0.96.
    confidence, correct = [0.52, 0.55, 0.56, 0.96, 1.0], [1, 0, 1, 1, 0]
    expected = (abs(1 - 1.07) + abs(1 - 0.56) + abs(1 - 1.96)) / 5
    assert ece(convert(confidence), convert(correct)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("count", [7, 100, 213])
def test_adaptive_ece_uses_bins_of_equal_size(count):
    rng = np.random.default_rng(count)
    confidence, correct = rng.random(count), rng.random(count) < 0.5
    groups = np.array_split(confidence.argsort(), 20)
    expected = sum(abs(correct[g].sum() - confidence[g].sum()) for g in groups) / count
    assert adaptive_ece(confidence, correct) == pytest.approx(expected)


def test_adaptive_ece_does_not_split_ties_by_their_order():
    assert adaptive_ece([0.5] * 40, [1] * 20 + [0] * 20) == 0


def test_confidence_on_right_and_wrong_answers():
    scores = Scores()
    scores.add(np.log([[0.9, 0.1], [0.3, 0.7]]), [0, 1])
    assert scores.summary()["confidence_wrong"] is None
    assert "confidence_wrong" not in result_block(scores.summary())
    scores.add(np.log([[0.6, 0.4]]), [1])
    assert "* confidence_right: 80.00%\n* confidence_wrong: 60.00%" in result_block(
        scores.summary()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "one value for every image"),
        (([0.5], [1, 0]), r"shapes \[1\] and \[2\]"),
        (([[0.5, 0.5]], [1]), "shapes"),
        (([87.0], [1]), "from 0 to 1, got 87"),
        (([float("nan")], [1]), "got nan"),
        (([0.5], [3]), "0 or 1, got 3"),
        (([0.5], [1], 0), "bins"),
    ],
)
def test_ece_refuses_what_is_not_a_confidence(arguments, message):
    with pytest.raises(CtptError, match=message):
        ece(*arguments)


def test_atfd_normalises_batches_and_has_a_gradient():
    features = torch.tensor([[3.0, 0.0], [0.0, 0.5]])
    assert atfd(features).item() == pytest.approx(0.5**0.5)
    assert atfd(features.half().expand(3, 2, 2)).tolist() == pytest.approx([0.5**0.5] * 3)
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(atfd, torch.randn(4, 3, dtype=torch.float64).requires_grad_())
    same = torch.ones(2, 3, requires_grad=True)
    assert torch.autograd.grad(atfd(same), same)[0].isfinite().all()
