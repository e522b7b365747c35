"""The cache of view features."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from ctpt import Classifier
from ctpt.errors import NumericalError
from ctpt.images.cache import CacheKey, FeatureStore
from ctpt.model.backbone import Backbone
from support import CLASSES, picture, read_predictions, tiny_clip

IMAGES = [picture(seed) for seed in range(3)]


@pytest.fixture
def view_counts(monkeypatch):
    """The number of views in each call of an image encoder."""
    counts, encode = [], Backbone.image_features

    def counting(self, views):
        counts.append(len(views))
        return encode(self, views)

    monkeypatch.setattr(Backbone, "image_features", counting)
    return counts


def test_another_method_prompt_or_class_list_encodes_no_image(cli, run_args, vit, view_counts):
    cli(*run_args, "--trainer", "TPT", "--output-dir", "fresh")
    assert not Path("default-cache").exists()
    cli(*run_args, "TRAINER.CTPT.CACHE", True, "TRAINER.CTPT.PROMPT", "an image of")
    view_counts.clear()
    cli(*run_args, "--trainer", "TPT", "--output-dir", "cached", "TRAINER.CTPT.CACHE", True)
    fresh = read_predictions(Path("fresh"))
    Classifier(["a", "b"], vit, views=6, lam=3, cache=True).predict(fresh[0]["path"])
    assert view_counts == []
    assert read_predictions(Path("cached")) == fresh


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"views": 5}, {"augmix": False}, {"precision": "bf16"}, {"backbone": None}],
)
def test_it_is_never_used_for_other_weights_or_settings(vit, change):
    settings = {"classes": CLASSES, "backbone": vit, "views": 4}
    Classifier(**settings, cache="here").encode(IMAGES)
    settings |= {"backbone": tiny_clip(seed=1)} if "backbone" in change else change
    cached = Classifier(**settings, cache="here").encode(IMAGES)
    assert cached.equal(Classifier(**settings).encode(IMAGES))


def test_a_changed_file_and_a_damaged_entry_are_encoded_again(vit, view_counts):
    classifier = Classifier(CLASSES, vit, views=4, cache="here")
    expected = classifier.encode(IMAGES)
    first, second, _ = Path("here").glob("*/*/*.npy")
    first.write_bytes(first.read_bytes()[:200])
    second.write_bytes(second.read_bytes()[:-100] + bytes(100))
    view_counts.clear()
    assert classifier.encode(IMAGES).equal(expected)
    assert sum(view_counts) == 8
    for image, features in zip(IMAGES, expected, strict=True):
        image.save("same-name.png")
        assert classifier.encode("same-name.png")[0].equal(features)


def test_an_entry_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    store = FeatureStore.open(tmp_path, CacheKey("w", "fp32", 4, True, 0), "tiny")
    store.put("abcd", np.eye(4, dtype=np.float32))
    np.save(store.entries()[0], np.array([Payload()], dtype=object))
    assert store.get("abcd") is None
    assert not (tmp_path / "ran").exists()


def test_concurrent_writers_never_show_a_partial_entry(tmp_path):
    features = np.eye(300, dtype=np.float32)

    def write_and_read(_):
        store = FeatureStore.open(tmp_path, CacheKey("w", "fp32", 300, True, 0), "tiny")
        store.put("abcd", features)
        return np.array_equal(store.get("abcd"), features)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(write_and_read, range(200)))


def test_show_and_clear_touch_only_the_cache(cli, weights):
    Classifier(CLASSES, weights, views=4, cache=True).encode(IMAGES)
    Path("default-cache/mine.txt").touch()
    shown = cli("cache").out
    assert "tiny.safetensors" in shown
    assert "Holding the features of 3 images" in shown
    assert "Removed the features of 3 images" in cli("cache", "clear").out
    assert [path.name for path in Path("default-cache").iterdir()] == ["mine.txt"]


@pytest.mark.parametrize("fewer", [{"views": 3}, {"views": 1, "seed": 5}])
def test_fewer_views_are_served_from_a_cache_of_more(vit, view_counts, fewer):
    fresh = Classifier(CLASSES, vit, **fewer).encode(IMAGES)
    Classifier(CLASSES, vit, views=6, cache="here").encode(IMAGES)
    view_counts.clear()
    served = Classifier(CLASSES, vit, **fewer, cache="here").encode(IMAGES)
    assert view_counts == []
    np.testing.assert_allclose(served, fresh, atol=1e-6)


@pytest.mark.parametrize("change", [{"seed": 1}, {"augmix": False}, {"precision": "bf16"}])
def test_more_views_of_another_kind_serve_nothing(vit, view_counts, change):
    Classifier(CLASSES, vit, views=6, cache="here").encode(IMAGES)
    view_counts.clear()
    Classifier(CLASSES, vit, views=3, cache="here", **change).encode(IMAGES)
    assert sum(view_counts) == 3 * len(IMAGES)


@pytest.mark.parametrize("method", ["ctpt", "tda"])
@pytest.mark.parametrize("layer", ["visual.proj", "text_projection"])
def test_the_fp32_retry_is_cached_too(layer, method, monkeypatch):
    (large := tiny_clip()).state_dict()[layer].mul_(1e6)
    classifier = Classifier(CLASSES, large, method, precision="fp16", cache=True, views=4)
    first = classifier.predict(IMAGES)
    monkeypatch.setattr(classifier.backbone.in_fp32, "visual", None)
    assert [x.confidence for x in classifier.predict(IMAGES)] == [x.confidence for x in first]


def test_an_error_in_the_text_loses_no_features(tmp_path):
    (broken := tiny_clip()).text_projection.fill_(np.nan)
    with pytest.raises(NumericalError):
        Classifier(CLASSES, broken, views=4, cache=tmp_path).predict(IMAGES[0])
    assert len(list(tmp_path.rglob("*.npy"))) == 1
