"""A ViT's random views in int8 stay near those in fp32."""

import copy

import pytest
import torch
import torch.nn.functional as F
from clip.model import CLIP
from torch import nn

from ctpt import Classifier, load_backbone
from ctpt.model.hardware import Hardware
from ctpt.model.kernels import onednn, vit_int8
from ctpt.model.kernels.int8 import NormedLinear, ResidualLinear
from support import CLASSES, picture, python

MIXED = Hardware.select("cpu", "mixed")
pytestmark = pytest.mark.skipif(
    MIXED.precision != "mixed" or not MIXED.int8, reason="needs fast bf16, and int8 in oneDNN"
)


def relative_errors(found, exact):
    return (found - exact).norm(dim=-1) / exact.norm(dim=-1)


def views(count=9):
    torch.manual_seed(0)
    return 255 * torch.rand(1, count, 3, 32, 32)


def errors(model, prompts=()):
    """Of each random view's feature."""
    pair = [load_backbone(model, precision=p) for p in ("mixed", "fp32")]
    assert isinstance(pair[0]._crop_visual, vit_int8.Int8VisionTransformer)
    features = (x.with_image_prompts(prompts, "").view_features(views())[0, 1:] for x in pair)
    return relative_errors(*features)


@pytest.mark.parametrize("activation", ["", "silu", "gelu"])
def test_a_normed_layer_takes_tokens_of_any_mean_and_size(activation):
    torch.manual_seed(0)
    weight, bias = torch.randn(96, 256) / 16, torch.randn(96)
    x = (torch.randn(7, 256) + 3) * torch.logspace(-1, 5, 7)[:, None]
    exact = F.linear(F.layer_norm(x, [256]), weight, bias)
    exact = getattr(F, activation)(exact) if activation else exact
    found = NormedLinear(weight, bias, torch.float32, activation)(x)
    assert relative_errors(found, exact).max() < 0.015


def test_a_value_past_the_range_is_clipped_and_does_not_wrap():
    x = torch.zeros(1, 64)
    x[0, :2] = torch.tensor([1.0, -1.0])  # which the norm takes to 5.7 and -5.7
    found = NormedLinear(torch.eye(64), torch.zeros(64), torch.float32)(x)
    assert found[0, :3].tolist() == pytest.approx([127 / 32, -4, 0], abs=1e-4)


@pytest.mark.parametrize("values", [lambda x: x, F.silu, lambda x: x + 9, lambda x: x - 9])
def test_each_token_gets_its_own_range(values):
    torch.manual_seed(0)
    weight, bias = torch.randn(64, 256), 1e-3 * torch.randn(64)
    x, residual = values(torch.randn(40, 256)) * torch.logspace(-4, 4, 40)[:, None], 1e-3 * weight.T
    x[0], weight[0] = 0, 0
    found = residual[:40].contiguous()
    ResidualLinear(weight, bias).add_to(found, x.clone())
    assert relative_errors(found, residual[:40] + F.linear(x, weight, bias)).max() < 0.02


@pytest.mark.parametrize("width", [64, 65, 768])
def test_the_rotation_is_orthogonal_and_commutes_with_a_norm(width):
    rotation, x = vit_int8._rotation(width), torch.arange(width).sin() + 2
    assert torch.allclose(rotation @ rotation.T, torch.eye(width), atol=1e-5)
    normed = F.layer_norm(rotation @ x, [width])
    assert torch.allclose(normed, rotation @ F.layer_norm(x, [width]), atol=1e-4)


def test_outlying_channels_lose_nothing(vit):
    assert errors(vit).max() < 0.005
    outlying = copy.deepcopy(vit)
    outlying.visual.ln_pre.bias[:2] = torch.tensor([12, -9])  # as in OpenAI's weights
    assert errors(outlying).max() < 0.01


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_maples_prompts_reach_every_block(vit, depth):
    torch.manual_seed(1)
    prompts = list(torch.randn(depth, 8, 128))
    given = [x.clone() for x in prompts]
    assert errors(vit, prompts).max() < 0.01
    assert all(map(torch.equal, prompts, given, strict=True))


def test_a_model_with_the_exact_gelu(vit):
    edited = copy.deepcopy(vit)
    for block in edited.visual.transformer.resblocks:
        block.mlp.gelu = nn.GELU()
    assert errors(edited).max() < 0.005


def test_a_view_does_not_depend_on_its_batch(vit, monkeypatch):
    backbone = load_backbone(vit, precision="mixed")
    together = backbone.view_features(views(30))
    monkeypatch.setattr(vit_int8, "CPU_ROWS", 40)
    assert relative_errors(backbone.view_features(views(30)), together).max() < 2e-3
    assert relative_errors(backbone.view_features(views(2)), together[:, :2]).max() < 2e-3


def test_views_that_need_a_gradient_get_fp32s(vit):
    gradients = []
    for precision in ("mixed", "fp32"):
        pixels = views().requires_grad_()
        features = load_backbone(vit, precision=precision).view_features(pixels)
        gradients += torch.autograd.grad(features[..., 0].sum(), pixels)
    assert gradients[0].any()
    assert torch.equal(*gradients)


@pytest.mark.parametrize(
    ("blocks", "patch", "int8"), [(12, 16, True), (12, 32, False), (24, 14, False)]
)
def test_deeper_and_coarser_vits_than_b16_keep_bf16(blocks, patch, int8):
    model = CLIP(48, 2 * patch, blocks, 64, patch, 77, 49408, 64, 1, 1).eval()
    tower = load_backbone(model, precision="mixed")._crop_visual
    assert isinstance(tower, vit_int8.Int8VisionTransformer) == int8


def test_one_view_builds_no_int8_weights(vit):
    classifier = Classifier(CLASSES, vit, "static", precision="mixed")
    classifier.predict(picture(0))
    assert "_tower" not in vars(classifier.backbone._crop_visual)


def test_bf16_takes_over_from_a_missing_call(vit, monkeypatch):
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", None)
    monkeypatch.setattr(onednn, "works", onednn.works.__wrapped__)
    mixed, bf16 = (
        load_backbone(vit, precision=p).view_features(views()) for p in ("mixed", "bf16")
    )
    assert torch.allclose(mixed[:, 1:], bf16[:, 1:], atol=1e-3)


def test_products_that_saturate_are_refused():
    program = "from ctpt.model.hardware import Hardware; print(Hardware.select('cpu').int8)"
    assert python("-c", program, ONEDNN_MAX_CPU_ISA="AVX512_CORE").stdout.strip() == "False"
