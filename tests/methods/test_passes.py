"""The first step's gradients are remembered, which changes no answer."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ctpt import Classifier, CtptError, Method, load_backbone, register_method
from ctpt.images.cache import GradientStore
from ctpt.methods import registry
from ctpt.methods.method import Tunable
from ctpt.methods.passes import KeptPass, RememberedPass, new_pass
from ctpt.methods.predictor import Predictor
from ctpt.model.classes import ClassEncoder
from ctpt.model.prompts import build_prompt
from support import CLASSES, picture, tiny_clip

IMAGES = [picture(seed) for seed in range(3)]


@pytest.fixture
def backward_passes(monkeypatch):
    """The number of contexts in each backward pass of a first step."""
    counts, backward = [], RememberedPass._backward

    def counting(self, tunable, start, towards):
        counts.append(len(start))
        return backward(self, tunable, start, towards)

    monkeypatch.setattr(RememberedPass, "_backward", counting)
    return counts


def answers(backbone, classes=CLASSES, **options):
    classifier = Classifier(classes, backbone, views=10, **options)
    return torch.stack([classifier.predict(image)[0].log_probs for image in IMAGES])


@pytest.mark.parametrize("method", ["tpt", "ctpt", "atpt", "otpt", "rtpt"])
def test_terms_that_go_back_one_by_one_give_the_step_of_their_sum(vit, method, monkeypatch):
    ours = answers(vit, method=method)
    monkeypatch.setattr(Predictor, "_first_pass", lambda *_: new_pass)
    assert_close(ours, answers(vit, method=method), atol=1e-4, rtol=0)


def test_a_regulariser_goes_back_once(vit, backward_passes):
    answers(vit)
    assert sum(backward_passes) == len(IMAGES) + 1


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        ({"lam": 3}, 0),
        ({"lr": 0.02}, 0),
        ({"steps": 2}, 0),
        ({"method": "tpt+sals"}, 0),
        ({"method": "atpt"}, 1),
    ],
)
def test_a_sweeps_later_rows_take_no_backward_pass_for_an_image(
    vit, backward_passes, change, passes
):
    expected = answers(vit, **change)
    answers(vit, cache="here")
    backward_passes.clear()
    assert answers(vit, cache="here", **change).equal(expected)
    assert sum(backward_passes) == passes


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": "a picture of a"},
        {"classes": CLASSES[::-1]},
        {"keep": 0.5},
        {"method": "rtpt"},
        {"seed": 1},
        {"precision": "bf16"},
        {"backbone": None},
    ],
)
def test_no_run_gets_anothers_gradient(vit, change):
    answers(vit, cache="here")
    settings = (
        {"backbone": tiny_clip(seed=1)} if "backbone" in change else {"backbone": vit} | change
    )
    assert answers(**settings, cache="here").equal(answers(**settings))


def test_a_regulariser_that_changes_is_not_taken_for_constant(vit, monkeypatch):
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    register_method("noisy", Method(lambda x: (x * torch.randn_like(x)).sum((1, 2)), lam=5))
    backbone = load_backbone(vit)
    torch.manual_seed(0)
    ours = answers(backbone, method="noisy", cache="here")
    assert len(list(Path("here").rglob("*.npz"))) == len(IMAGES) + 1
    monkeypatch.setattr(Predictor, "_first_pass", lambda *_: new_pass)
    torch.manual_seed(0)
    assert_close(ours, answers(backbone, method="noisy"), atol=1e-4, rtol=0)


def test_a_damaged_gradient_is_computed_again(vit, backward_passes):
    expected = answers(vit, method="tpt", cache="here")
    cut, zeroed, empty = Path("here").glob("*/*/*.npz")
    cut.write_bytes(cut.read_bytes()[:200])
    zeroed.write_bytes(zeroed.read_bytes()[:400] + bytes(100) + zeroed.read_bytes()[500:])
    empty.write_bytes(b"")
    backward_passes.clear()
    assert answers(vit, method="tpt", cache="here").equal(expected)
    assert sum(backward_passes) == 3


def test_no_flipped_bit_gives_another_gradient(tmp_path):
    store, gradient = GradientStore.open(tmp_path, "w", "fp32", "tiny"), torch.randn(4, 512).numpy()
    store.put("abcd", gradient)
    (path,) = store.entries()
    whole = path.read_bytes()
    for place, bit in product([*range(200), *range(-100, 0)], [1, 2, 16]):
        (damaged := bytearray(whole))[place] ^= bit
        path.write_bytes(damaged)
        found = store.get("abcd")
        assert found is None or np.array_equal(found, gradient)


@pytest.mark.parametrize("learned", [False, True])
def test_a_regulariser_that_ignores_the_classes_changes_nothing(vit, monkeypatch, learned):
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    factor = torch.ones((), requires_grad=learned)
    register_method("idle", Method(lambda x: factor * x.detach().sum((1, 2)), lam=5))
    assert answers(vit, method="idle").equal(answers(vit, method="tpt"))


def test_a_loss_that_ignores_the_prompt_is_refused(vit, monkeypatch):
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    register_method("detached", Method(loss=lambda x: x.tuned.detach().sum((1, 2))))
    with pytest.raises(CtptError, match="loss of detached does not depend on the prompt"):
        answers(vit, method="detached")


def test_a_long_context_is_not_stored(vit):
    answers(vit, prompt="a very " * 9, cache="here")
    assert not list(Path("here").rglob("*.npz"))


def test_the_cache_command_shows_and_clears_them(cli, vit):
    answers(vit, method="tpt", cache=True)
    *_, last_row, total = cli("cache").out.splitlines()
    assert last_row.split()[-3:-1] == ["0", "3"]
    assert "Holding the features of 3 images" in total
    cli("cache", "clear")
    assert not list(Path("default-cache").iterdir())


def test_in_mixed_precision_only_the_views_gradient_goes_back_in_bf16(vit):
    backbones = [load_backbone(vit, precision=precision) for precision in ("fp32", "mixed")]
    if backbones[1].hardware.precision != "mixed":
        pytest.skip("needs fast bf16")
    towards = torch.randn(1, len(CLASSES), 48, generator=torch.Generator().manual_seed(0))

    def gradients(backbone):
        encoder = ClassEncoder(backbone, build_prompt(backbone.tokenizer, "a photo of a", CLASSES))
        first_pass, start = RememberedPass(backbone, encoder, KeptPass(), None), encoder.start()
        features, gradient = first_pass(Tunable(start, encoder), start)
        term = (features * towards).sum()
        return gradient([(1, term), (0, term)]), gradient([(0, term), (1, term)])

    (exact, _), (of_views, of_regulariser) = map(gradients, backbones)
    assert 1e-4 < (of_views - exact).norm() / exact.norm() < 0.02
    assert of_regulariser.equal(exact)
