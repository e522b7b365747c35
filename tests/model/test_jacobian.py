"""The first step's gradient from a matrix, which long runs with a cache build once."""

from itertools import islice

import pytest
import torch
from torch.testing import assert_close

from ctpt import Classifier, load_backbone
from ctpt.model import jacobian
from ctpt.model.classes import ClassEncoder
from ctpt.model.prompts import build_prompt
from support import CLASSES, picture

IMAGES = [picture(seed) for seed in range(3)]


@pytest.fixture
def built(monkeypatch):
    """The matrices that are made."""
    found, build = [], jacobian.Jacobian
    monkeypatch.setattr(
        "ctpt.methods.passes.Jacobian", lambda *args: found.append(build(*args)) or found[-1]
    )
    return found


@pytest.fixture
def at_the_first_miss(monkeypatch):
    monkeypatch.setattr("ctpt.methods.passes._FEWEST_MISSES", 1)


@pytest.mark.parametrize("text", ["a photo of a", "a {}, a type of pet."])
def test_it_gives_the_encoders_gradient(model, text, monkeypatch):
    monkeypatch.setattr(jacobian, "_CLASSES_AT_ONCE", 4)
    backbone = load_backbone(model)
    encoder = ClassEncoder(backbone, build_prompt(backbone.tokenizer, text, [*CLASSES, "cat"]))
    start = encoder.start().repeat(2, 1, 1).requires_grad_()
    towards = torch.randn(2, 6, 48, generator=torch.Generator().manual_seed(0))
    expected = torch.autograd.grad(encoder(start), start, towards)[0]
    ours = jacobian.Jacobian(backbone, encoder).backward(towards)
    assert (ours - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize(
    "options", [{}, {"method": "atpt+ecots"}, {"steps": 2}, {"prompt": ["a", "the small"]}]
)
@pytest.mark.usefixtures("at_the_first_miss")
def test_a_long_cached_run_has_a_short_ones_answers(vit, tmp_path, built, options):
    short = Classifier(CLASSES, vit, views=4, cache=tmp_path / "short", **options).predict(IMAGES)
    assert not built
    classifier = Classifier(CLASSES, vit, views=4, cache=tmp_path / "long", **options)
    for expected, ours in zip(short, classifier.stream(IMAGES * 100), strict=False):
        assert_close(ours.log_probs, expected.log_probs, atol=1e-4, rtol=0)
    assert len(built) == len(classifier.settings.prompt)


@pytest.mark.parametrize(
    "options",
    [
        {"cache": False},
        {"method": "tps"},
        {"method": "static"},
        {"steps": 0},
        {"prompt": "seven"},
        {"precision": "bf16"},
    ],
)
@pytest.mark.usefixtures("at_the_first_miss")
def test_it_is_not_built_where_it_does_not_serve(vit, tmp_path, built, options):
    stream = Classifier(CLASSES, vit, **{"cache": tmp_path} | options).stream(IMAGES * 1000)
    list(islice(stream, 3))
    assert not built


@pytest.mark.parametrize("cached_between", [0, 60])
def test_a_few_new_images_in_a_long_cached_run_build_none(vit, tmp_path, built, cached_between):
    Classifier(CLASSES, vit, "tpt", views=4, cache=tmp_path).predict(IMAGES)
    second = [*IMAGES * cached_between, picture(8)] if cached_between else []
    images = [picture(9), *second, *IMAGES * 200]
    list(islice(Classifier(CLASSES, vit, views=4, cache=tmp_path).stream(images), 200))
    assert not built


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
def test_it_is_built_after_some_images_and_only_where_it_changes_no_answer(vit, built, precision):
    short, long = (Classifier(CLASSES, vit, precision=precision, cache=x) for x in (False, True))
    images = [picture(seed) for seed in range(34)]
    for expected, ours in zip(short.stream(images), long.stream(images * 100), strict=False):
        assert_close(ours.log_probs, expected.log_probs, atol=1e-4, rtol=0)
    assert len(built) == (long.backbone.hardware.precision == "fp32")
