"""Crops and AugMix against PIL and torchvision, in grey levels out of 255."""

from collections import Counter
from random import Random

import numpy as np
import pytest
import torch
from ctpt.datasets import DEMO
from PIL import Image
from torchvision import transforms
from torchvision.transforms import functional as TF

import literal
from ctpt.images.augmix import Step, apply_chains, draw_mix, draw_step
from ctpt.images.crops import centre_crop, crop_each, crop_together, draw_crop
from ctpt.images.views import ViewMaker, render
from support import picture

CPU = torch.device("cpu")


def photo(name="cat/chelsea.jpg"):
    with Image.open(DEMO / name) as image:
        return image.convert("RGB")


def difference(tensor, image):
    return (tensor.float() - TF.pil_to_tensor(image)).abs()


def pil_crop(image, crop, size):
    view = TF.resized_crop(image, *crop[:4], [size, size])
    return TF.hflip(view) if crop.flip else view


def largest_cdf_gap(a, b):
    """The Kolmogorov-Smirnov statistic. For 4,000 draws a side, 0.045 is its 0.1% level."""
    points = np.concatenate([a, b])
    ranks = [np.searchsorted(np.sort(x), points, side="right") / len(x) for x in (a, b)]
    return np.abs(ranks[0] - ranks[1]).max()


@pytest.mark.parametrize("size", [224, 448])
@pytest.mark.parametrize(
    ("operation", "strengths", "most", "mean"),
    [
        ("autocontrast", [0], 1, 0.05),
        ("equalize", [0], 0, 0),
        ("posterize", [4], 0, 0),
        ("solarize", [231, 254, 128], 0, 0),
        ("translate_x", [-14, 0, 7], 0, 0),
        ("translate_y", [-7, 1], 0, 0),
        ("rotate", [-2, 0, 1], 1, 0.05),
        ("shear_x", [-0.0291, 0.0037], 1, 0.05),
        ("shear_y", [-0.0037, 0.0291], 1, 0.05),
    ],
)
def test_each_operation_agrees_with_pil(operation, strengths, most, mean, size):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (size, size, 3), np.uint8))
    flat = Image.new("RGB", (size, size), (9, 250, 77))
    images = [photo().resize((size, size)), picture(0, (size, size)), noise, flat]
    cases = [(image, strength) for image in images for strength in strengths]
    batch = torch.stack([TF.pil_to_tensor(image) for image, _ in cases])
    batch = apply_chains(batch, [[Step(operation, strength)] for _, strength in cases])
    for ours, (image, strength) in zip(batch, cases, strict=True):
        error = difference(ours, literal.OPERATIONS[operation](image, strength))
        assert error.max() <= most
        assert error.mean() <= mean


@pytest.mark.parametrize("size", [(400, 266), (64, 64), (1500, 900), (3, 500)])
@pytest.mark.parametrize("apply_crops", [crop_each, crop_together])
def test_random_crops_agree_with_pil(size, apply_crops, monkeypatch):
    monkeypatch.setattr("ctpt.images.crops._VALUES_AT_ONCE", 1 << 21)
    image, rng = photo().resize(size), Random(0)
    crops = [draw_crop(rng, image.height, image.width) for _ in range(12)]
    views = apply_crops(TF.pil_to_tensor(image), crops, 224)
    for view, crop in zip(views, crops, strict=True):
        error = difference(view, pil_crop(image, crop, 224))
        assert error.max() <= 2
        assert error.mean() <= 0.1


@pytest.mark.parametrize("size", [(400, 266), (64, 64), (225, 226), (7, 200), (1, 1)])
def test_the_centre_crop_is_clips_own(size):
    image = photo().resize(size)
    assert literal.normalise(centre_crop(image, 224)).equal(literal.centre_view(image, 224))


def test_the_centre_crop_of_a_panorama_is_its_middle():
    strip = Image.new("RGB", (1_000_001, 2), "red")
    strip.paste("blue", (499_990, 0, 500_010, 2))
    assert centre_crop(strip, 224).getcolors() == [(224 * 224, (0, 0, 255))]


@pytest.mark.parametrize("at_once", [3, 64])
def test_whole_views_agree_with_pil(at_once):
    image = photo("rocket/rocket.jpg")
    maker = ViewMaker(224, 16, True, 0)
    plan = maker.plan(image)
    views = render([maker.plan(photo()), plan], CPU, at_once)[1]
    assert views[0].equal(TF.pil_to_tensor(centre_crop(image, 224)).float())
    stock = literal.normalise.transforms[1]
    mean, std = (torch.tensor(x)[:, None, None] for x in (stock.mean, stock.std))
    for view, crop, mix in zip(views[1:], plan.crops, plan.mixes, strict=True):
        expected = (literal.mix(pil_crop(image, crop, 224), *mix) * std + mean) * 255
        assert (view - expected).abs().mean() <= 0.1


@pytest.mark.parametrize("size", [(300, 200), (64, 64), (20, 600)])
def test_crops_are_distributed_as_torchvisions(size):
    torch.manual_seed(0)
    image, rng, stock = Image.new("RGB", size), Random(0), transforms.RandomResizedCrop(224)
    theirs = np.array([stock.get_params(image, stock.scale, stock.ratio) for _ in range(4000)])
    ours = np.array([draw_crop(rng, image.height, image.width) for _ in range(4000)])
    assert max(largest_cdf_gap(ours[:, i], theirs[:, i]) for i in range(4)) < 0.045
    assert ours[:, 4].mean() == pytest.approx(0.5, abs=0.03)


def test_mixes_are_distributed_as_the_literal_ones():
    np.random.seed(0)
    rng = Random(0)
    ours = [draw_step(rng, 224) for _ in range(36000)]
    theirs = [literal.random_step(224) for _ in range(36000)]
    for operation in literal.OPERATIONS:
        a, b = ([x for name, x in steps if name == operation] for steps in (ours, theirs))
        assert len(a) == pytest.approx(4000, rel=0.06)
        assert largest_cdf_gap(a, b) < 0.045
    ours = [draw_mix(rng, 224) for _ in range(4000)]
    weights = np.array([literal.random_mix(224)[1] for _ in range(4000)])
    for i in range(4):
        assert largest_cdf_gap([mix.weights[i] for mix in ours], weights[:, i]) < 0.045
    depths = Counter(len(chain) for mix in ours for chain in mix.chains)
    assert depths == pytest.approx({1: 4000, 2: 4000, 3: 4000}, rel=0.06)


def test_views_depend_on_the_seed_and_the_pixels_alone():
    def plan(image, seed=0, augmix=True):
        torch.rand(1), np.random.rand()
        made = ViewMaker(32, 8, augmix, seed).plan(image)
        return made.crops, made.mixes

    assert plan(picture(0)) == plan(picture(0))
    assert plan(picture(0)) != plan(picture(0), seed=1)
    assert plan(picture(0)) != plan(picture(1))
    assert plan(picture(0), augmix=False) == (plan(picture(0))[0], [])
