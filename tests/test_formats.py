"""Files that version 1 of each format wrote. They must open in every later release."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from ctpt.experiments.finished import SavedAnswers
from ctpt.experiments.folder import RunFolder
from ctpt.images.cache import CacheKey, FeatureStore
from support import REPO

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


def test_class_embeddings():
    with safe_open(FORMATS / "embeddings-1.safetensors", "pt") as file:
        assert json.loads(file.metadata()["classes"]) == ["cat", "dog"]
        assert file.get_tensor("embeddings").shape == (2, 48)
        assert file.get_tensor("logit_scale").item() == pytest.approx(25)
