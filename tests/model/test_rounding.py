"""A ResNet in bf16 stays near the one in fp32."""

import pytest
import torch
import torch.nn.functional as F
from ctpt.datasets import DEMO

from ctpt import Classifier
from ctpt.model.kernels.rounding import round_keeping_means


@pytest.mark.parametrize("shape", [(32, 64, 3, 3), (32, 256, 1, 1)])
def test_rounded_filters_keep_their_mean_outputs(shape):
    torch.manual_seed(0)
    weight, bias, means = torch.randn(shape), torch.randn(shape[0]), torch.rand(shape[1])
    flat, rounded_bias = means[:, None, None].expand(shape[1:]), bias.bfloat16().float()

    def shift(rounded):
        return (F.conv2d(flat, rounded.float(), rounded_bias) - F.conv2d(flat, weight, bias)).norm()

    ours, nearest = round_keeping_means(weight, bias - rounded_bias, means), weight.bfloat16()
    assert shift(ours) < 0.2 * shift(nearest)
    assert (ours - weight).norm() < 1.1 * (nearest - weight).norm()


def test_an_input_of_zeros_leaves_the_nearest_values():
    weight = torch.arange(24.0).sin().view(2, 3, 2, 2)
    assert round_keeping_means(weight, torch.ones(2), torch.zeros(3)).equal(weight.bfloat16())


@pytest.mark.weights
def test_it_halves_the_error_of_rn50(monkeypatch):
    def features(precision):
        classifier = Classifier(["cat", "dog"], "RN50", "zeroshot", precision=precision)
        return classifier.encode(sorted(DEMO.glob("*/*.jpg")))

    exact, ours = features("fp32"), features("bf16")
    monkeypatch.setattr("ctpt.model.kernels.rounding._STEPS", ())
    assert (ours - exact).norm() < 0.5 * (features("bf16") - exact).norm()
