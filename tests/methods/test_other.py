"""The class for images that belong to none."""

import pytest
import torch
from ctpt.datasets import DEMO
from torch.testing import assert_close

from ctpt import Classifier, CtptError, load_backbone
from ctpt.methods.other import OtherClass
from ctpt.methods.registry import METHODS
from support import CLASSES, picture

IMAGES = [picture(seed) for seed in range(9)]
MARGINS = torch.tensor([3, -1, 0.1, -0.1, 5, 2, -4, 1, 1])


@pytest.fixture(scope="module")
def backbone(vit):
    return load_backbone(vit)


@pytest.mark.parametrize("method", METHODS)
def test_it_wins_where_the_margin_is_negative_and_leaves_the_rest(backbone, method, monkeypatch):
    monkeypatch.setattr(OtherClass, "margins", lambda _, centres: MARGINS)
    plain, ours = (Classifier(CLASSES, backbone, method, views=4, other=x) for x in (False, True))
    features, inside = plain.encode(IMAGES), MARGINS > 0
    found = ours.log_probs(features)
    assert ours.classes == [*CLASSES, "other"]
    assert (found.argmax(1) != 5).equal(inside)
    # A set method adapts to the insiders alone.
    expected = (
        plain.log_probs(features[inside])
        if plain.scope == "set"
        else plain.log_probs(features)[inside]
    )
    assert_close(found[inside, :5].log_softmax(1), expected, atol=1e-4, rtol=1e-5)


def test_it_is_a_label_and_no_name_for_a_class(backbone):
    classifier = Classifier(CLASSES, backbone, "zeroshot", other=True)
    assert (
        classifier.calibrate(IMAGES[:2], ["other", 0]).with_classes(["a", "b"]).classes[-1]
        == "other"
    )
    with pytest.raises(CtptError, match="added for you"):
        classifier.with_classes(["cat", "Other"])


@pytest.mark.weights
@pytest.mark.slow
def test_real_photographs_of_other_things_are_turned_away():
    paths = [
        next(DEMO.glob(f"{name}/*.jpg")) for name in ("cat", "rocket", "cup_of_coffee", "clock")
    ]
    classifier = Classifier(["cat", "dog", "rocket"], "RN50", "zeroshot", other=True)
    assert [x.label for x in classifier.predict(paths)] == ["cat", "rocket", "other", "other"]
