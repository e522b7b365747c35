"""A model's own linear layers give the same through oneDNN."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import support_backbones
from ctpt import Classifier, load_backbone
from ctpt.model.hardware import Hardware
from ctpt.model.kernels import onednn
from ctpt.model.kernels.reroute import OnednnLinear
from support import picture

pytestmark = pytest.mark.skipif(not Hardware.select("cpu").onednn, reason="needs oneDNN")

LAYERS = {
    "plain": lambda x, w, b: F.linear(x, w, bias=b[:6]),
    "no bias": lambda x, w, _: F.linear(x.transpose(0, 1), w),
    "strided bias": lambda x, w, b: F.linear(x, w, b[::2]),
    "one bias": lambda x, w, b: F.linear(x, w, b[:1]),
    "changed in place": lambda x, w, b: F.linear(x, w, b[:6]).relu_(),
    "its own autocast": torch.autocast("cpu")(lambda x, w, b: F.linear(x, w, b[:6])),
}


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_values_and_two_derivatives(layer):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(2, 3, 8, requires_grad=True), torch.randn(6, 8), torch.randn(12)

    def derivatives():
        y = layer(x, weight, bias)
        (first,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return y, first, *torch.autograd.grad(first.sum(), x)

    with OnednnLinear():
        ours = derivatives()
    assert_close(ours, derivatives(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_packed_weights_give_the_same(layer):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(2, 3, 8), torch.randn(6, 8), torch.randn(12)
    weight = torch.nn.Parameter(weight, requires_grad=False)
    with OnednnLinear({}):
        first, second = layer(x, weight, bias), layer(-x, weight, bias)
    assert_close([first, second], [layer(x, weight, bias), layer(-x, weight, bias)])


def test_only_parameters_are_packed_and_each_once():
    layer, x, packed = torch.nn.Linear(8, 6).requires_grad_(False), torch.ones(2, 8), {}
    with OnednnLinear(packed):
        layer(x)
        first = packed[layer.weight]
        layer(x), F.linear(x, 2 * layer.weight)
    assert [copy is first for copy in packed.values()] == [True]


@pytest.mark.parametrize(("instructions", "packed"), [("AVX512", {True}), ("AVX2", set())])
def test_another_librarys_image_tower_is_packed(tmp_path, monkeypatch, instructions, packed):
    monkeypatch.setattr("torch.backends.cpu.get_cpu_capability", lambda: instructions)
    backbone = load_backbone(support_backbones.build("hf_siglip", tmp_path).folder)
    layouts, linear = [], onednn.linear
    monkeypatch.setattr(onednn, "linear", lambda *x: layouts.append(x[1].is_mkldnn) or linear(*x))
    Classifier(["a", "b"], backbone, "zeroshot").encode(picture(0))
    assert set(layouts) == packed
