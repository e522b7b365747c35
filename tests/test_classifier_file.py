"""Saving, loading, pickling and copying a classifier."""

import copy
import multiprocessing
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

import ctpt
from ctpt import Classifier, CtptError
from ctpt.methods.registry import METHODS
from ctpt.model.learned import LearnedPrompt
from support import CLASSES, picture, tiny_clip
from support_training import new_model

IMAGES = [picture(seed) for seed in range(12)]


def answers(classifier):
    return torch.stack([prediction.log_probs for prediction in classifier.predict(IMAGES[:3])])


def assert_kept(classifier):
    classifier.save("kept/a.ctpt")
    copies = [ctpt.load("kept/a.ctpt"), pickle.loads(pickle.dumps(classifier))]
    for other in (*copies, copy.copy(classifier), copy.deepcopy(classifier)):
        assert (other.classes, other.describe()) == (classifier.classes, classifier.describe())
        assert answers(other).equal(answers(classifier))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_kept_with_what_it_learned(weights, method):
    classifier = Classifier(CLASSES, weights, method, ["art of", "a {} here"], views=4, seed=3)
    if classifier.scope != "image":
        classifier = classifier.adapt(IMAGES)
    calibrated = classifier.calibrate(IMAGES, [i % 5 for i in range(12)])
    assert_kept(calibrated)
    assert ctpt.load("kept/a.ctpt").threshold(0.5) == calibrated.threshold(0.5)


@pytest.mark.parametrize("family", ["CoOp", "CoCoOp", "MaPLe"])
def test_a_learned_prompt_and_other_are_kept(weights, vit, family):
    learned = LearnedPrompt.of(new_model(family, vit))
    assert_kept(Classifier(CLASSES, weights, checkpoint=learned, other=True))


def test_the_backbone_is_found_from_any_folder_and_must_be_the_same(weights, monkeypatch):
    classifier = Classifier(CLASSES, shutil.copy(weights, "w.safetensors"), "static")
    classifier.save("sub/a.ctpt")
    monkeypatch.chdir("sub")
    assert answers(ctpt.load("a.ctpt")).equal(answers(classifier))
    save_file(tiny_clip(seed=1).state_dict(), "../w.safetensors")
    with pytest.raises(CtptError, match="was made with the weights"):
        ctpt.load("a.ctpt")
    assert answers(ctpt.load("a.ctpt", weights)).equal(answers(classifier))


def test_a_live_module_pickles_and_is_given_again_to_load(vit):
    classifier = Classifier(CLASSES, vit, views=4)
    assert answers(pickle.loads(pickle.dumps(classifier))).equal(answers(classifier))
    classifier.save("a.ctpt")
    with pytest.raises(CtptError, match="live module"):
        ctpt.load("a.ctpt")
    assert answers(ctpt.load("a.ctpt", vit)).equal(answers(classifier))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: x[:-400] + bytes(400), "checksum"),
        (lambda x: x.replace(b"dog", b"dot"), "checksum"),
        (lambda x: x[:-1], "damaged"),
        (lambda _: pickle.dumps(print), "no file from Classifier.save"),
        (lambda x: x.replace(b'"format":"1"', b'"format":"2"'), "format 2"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(weights, damage, message):
    Classifier(CLASSES, weights, "joint").adapt(IMAGES).save("a.ctpt")
    Path("a.ctpt").write_bytes(damage(Path("a.ctpt").read_bytes()))
    with pytest.raises(CtptError, match=message):
        ctpt.load("a.ctpt")


@pytest.mark.slow
def test_a_pool_of_processes_shares_a_classifier(weights):
    classifier = Classifier(CLASSES, weights, views=4)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = [x[0].log_probs for x in pool.map(classifier.predict, IMAGES[:3], chunksize=1)]
    assert_close(torch.stack(found), answers(classifier), atol=1e-4, rtol=0)
