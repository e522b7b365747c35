"""Files that version 1 of each format wrote. They must open in every later release."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.torch import load_file
from torch.testing import assert_close

from ctpt import Classifier, load, load_backbone
from ctpt.experiments.finished import SavedAnswers
from ctpt.experiments.folder import RunFolder
from ctpt.images.cache import CacheKey, FeatureStore, GradientStore
from ctpt.methods.source_statistics import Statistics
from ctpt.model.learned import LearnedPrompt
from support import CLASSES, REPO, picture
from support_training import new_model

FORMATS = REPO / "tests" / "formats"


def test_a_run_folder():
    folder = RunFolder(FORMATS / "run-1")
    assert (folder.classes(), folder.done()) == (["cat", "dog"], {0, 1, 2, 3})
    scores = SavedAnswers.read(folder.path).scores().summary()
    assert (scores["accuracy"], scores["ece"]) == pytest.approx((75, 28.09), abs=0.005)
    assert scores == pytest.approx({name: folder.results()[name] for name in scores})


def test_a_feature_cache():
    (stored,) = FeatureStore.all_in(FORMATS / "cache-1")
    key = CacheKey("7ee9d3c8555a227a", "fp32", views=4, augmix=True, seed=0)
    assert FeatureStore.open(Path("fresh"), key, "tiny").folder.name == stored.folder.name
    assert np.stack([stored.get(entry.stem) for entry in stored.entries()]).shape == (4, 4, 48)


def test_a_cache_of_gradients():
    store = GradientStore.open(FORMATS / "gradients-1", "7ee9d3c8555a227a", "fp32", "tiny")
    assert [store.get(entry.stem).shape for entry in store.entries()] == [(4, 128)]


def test_a_checkpoint_and_statistics(vit):
    learned = LearnedPrompt.read(FORMATS / "checkpoint-1.pth.tar")
    model = learned.bind(load_backbone(vit), CLASSES)
    assert (learned.checkpoint.digest, model.layout.position) == ("ad0a9d2c1dd60426", "middle")
    assert learned.checkpoint.extras["settings"]["trainer"] == "CoOpCTPT"
    statistics = Statistics.read(FORMATS / "statistics-1.pt", new_model("MaPLe", vit))
    assert (statistics.digest, statistics.source["images"]) == ("7651503f71cb8fab", 20)


def test_a_classifier_that_was_adapted_and_calibrated(vit):
    (answer,) = load(FORMATS / "classifier-1.ctpt", vit).predict([picture(31)])
    assert answer.label == "other"
    assert answer.log_probs.tolist() == pytest.approx([-1.1133, -1.0944, -1.0884], abs=2e-4)


def test_class_embeddings_are_still_written_as_they_were(vit):
    old = FORMATS / "embeddings-1.safetensors"
    with safe_open(old, "pt") as file:
        about = {key: json.loads(value) for key, value in file.metadata().items()}
    Classifier(about["classes"], vit, **about["settings"]).save_embeddings("new.safetensors")
    assert_close(load_file("new.safetensors"), load_file(old), atol=1e-5, rtol=0)
    with safe_open("new.safetensors", "pt") as file:
        assert file.metadata().keys() == about.keys()
        assert json.loads(file.metadata()["settings"]) == about["settings"]
