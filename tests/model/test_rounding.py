"""A ResNet in bf16 stays near the one in fp32."""

import pytest
import torch
import torch.nn.functional as F
from ctpt.datasets import DEMO

from ctpt import Classifier
from ctpt.model.kernels.rounding import round_keeping_means
from support import picture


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


@pytest.mark.parametrize("mean", [1e-2, 1e-4])
def test_a_nearly_silent_input_moves_no_weight_far(mean):
    weight, means = 0.05 * torch.arange(24.0).sin().view(2, 3, 2, 2), torch.tensor([mean, 0, 0])
    assert (round_keeping_means(weight, torch.full([2], 0.03), means) - weight).abs().max() < 1e-3


def test_the_weights_do_not_depend_on_the_users_first_image(resnet):
    fresh, used = (Classifier(["a", "b"], resnet, "zeroshot", precision="bf16") for _ in range(2))
    used.encode(picture(1))
    assert used.encode(picture(0)).equal(fresh.encode(picture(0)))


def test_the_weights_do_not_depend_on_the_number_of_threads(resnet, monkeypatch):
    def loaded(threads):
        with monkeypatch.context() as patch:
            patch.setattr(torch, "get_num_threads", lambda: threads)
            return Classifier(["a", "b"], resnet, "zeroshot", precision="bf16")

    assert loaded(1).encode(picture(0)).equal(loaded(8).encode(picture(0)))


@pytest.mark.weights
def test_it_halves_the_error_of_rn50(monkeypatch):
    def features(precision):
        classifier = Classifier(["cat", "dog"], "RN50", "zeroshot", precision=precision)
        return classifier.encode(sorted(DEMO.glob("*/*.jpg")))

    exact, ours = features("fp32"), features("bf16")
    monkeypatch.setattr("ctpt.model.kernels.rounding._STEPS", ())
    assert (ours - exact).norm() < 0.5 * (features("bf16") - exact).norm()
