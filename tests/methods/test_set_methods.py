"""The methods that adapt to a stream or a set: TDA, OGA, TransCLIP, StatA and `joint`."""

import importlib.util
import json
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import load_file

import ctpt
from ctpt.methods import neighbours
from ctpt.methods.class_bias import imbalance, tally
from ctpt.methods.joint import ANCHORS, JOINT
from ctpt.methods.oga import OGA
from ctpt.methods.stata import STATA
from ctpt.methods.tda import TDA
from ctpt.methods.transclip import TRANSCLIP
from support import CLASSES, peer, picture, shared

METHODS = {"tda": TDA, "oga": OGA, "transclip": TRANSCLIP, "stata": STATA, "joint": JOINT}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def clusters(count, classes=8, dimension=48, seed=0):
    """Unit features [N, D], labels [N], and class features [C, D] that are off their clusters."""
    rng = torch.Generator().manual_seed(seed)
    centres = torch.randn(classes, dimension, generator=rng)
    text = centres + torch.randn(classes, dimension, generator=rng)
    labels = torch.arange(count) % classes
    features = 3 + centres[labels] + 1.3 * torch.randn(count, dimension, generator=rng)
    return F.normalize(features, dim=1), labels, F.normalize(text, dim=1)


def evidence(method, features, text, state, scale=25.0):
    classes = text[None, None]
    return ctpt.Evidence(
        features[:, None], classes, classes, scale, options=method.options, state=state
    )


def adapt(method, features, text, scale=25.0):
    """The logits [N, C] of a stream or set, and the state that it leaves."""
    state = {}
    batches = features.split(method.batch if method.scope == "stream" else len(features))
    logits = [method.readout(evidence(method, batch, text, state, scale)) for batch in batches]
    return torch.cat(logits), state


def share_equal(logits, labels):
    return (logits.argmax(1) == labels).float().mean().item()


def stored(name):
    """The features [N, D], labels [N] and class names of a file of real features."""
    with safe_open(shared("features", f"{name}.safetensors"), "pt") as file:
        features = F.normalize(file.get_tensor("features").float(), dim=1)
        return features, file.get_tensor("labels"), json.loads(file.metadata()["classes"])


@pytest.mark.parametrize("name", METHODS)
def test_the_classifier_gives_probabilities(vit, name):
    log_probs = ctpt.Classifier(CLASSES, vit, method=name).log_probs(clusters(40)[0][:, None])
    torch.testing.assert_close(log_probs.exp().sum(1), torch.ones(40))


@each_method
@pytest.mark.parametrize("scale", [25.0, 117.0])
@pytest.mark.parametrize("classes", [2, 30])
@pytest.mark.parametrize("case", ["one", "two", "three", "copies", "one class", "twin classes"])
def test_degenerate_sets_give_finite_logits(method, case, classes, scale):
    features, labels, text = clusters(300, classes)
    images = {
        "one": features[:1],
        "two": features[:2],
        "three": features[:3],
        "copies": features[:1].repeat(70, 1),
        "one class": features[labels == 0],
        "twin classes": features,
    }[case]
    if case == "twin classes":
        text[1] = text[0]
    logits, state = adapt(method, images, text, scale)
    assert logits.shape == (len(images), classes)
    assert logits.isfinite().all()
    assert method.recall(evidence(method, features, text, state, scale)).isfinite().all()


@each_method
def test_the_state_does_not_grow(method):
    features, _, text = clusters(400)
    few, many = (adapt(method, features[:count], text)[1] for count in (10, 400))
    assert {k: v.shape for k, v in few.items()} == {k: v.shape for k, v in many.items()}


@each_method
def test_recall_answers_each_image_alone_and_keeps_the_state(method):
    features, _, text = clusters(210)
    _, state = adapt(method, features[:200], text)
    before = {key: value.clone() for key, value in state.items()}
    together = method.recall(evidence(method, features[200:], text, state))
    alone = [method.recall(evidence(method, row, text, state)) for row in features[200:].split(1)]
    torch.testing.assert_close(together.softmax(1), torch.cat(alone).softmax(1))
    torch.testing.assert_close(state, before, rtol=0, atol=0)


@pytest.mark.parametrize("batch", [7, 128])
def test_tda_answers_a_batch_as_it_would_one_image_at_a_time(batch):
    features, _, text = clusters(300)
    singly, together = (adapt(replace(TDA, batch=size), features, text) for size in (1, batch))
    assert singly[1]["negative_entropy"].isfinite().any()
    torch.testing.assert_close(together, singly)


@pytest.mark.parametrize("method", ["tda", "static+tda"])
def test_tda_answers_a_live_source_at_once(vit, method):
    images = (picture(seed) for seed in range(3))
    next(ctpt.Classifier(CLASSES, vit, method).stream(images))
    assert len(list(images)) == 2


def test_neighbours_in_blocks_equal_those_of_the_whole_matrix(monkeypatch):
    features = clusters(50)[0]
    monkeypatch.setattr(neighbours, "_BLOCK", 7 * 50)
    _, indices = neighbours.nearest(features, features, 4)
    assert torch.equal(indices, (features @ features.T).topk(4).indices)


def test_imbalance_counts_the_classes_present():
    labels = torch.arange(10_000)
    assert imbalance(tally([F.one_hot(labels % 20, 20).log()])) == 0
    assert imbalance(tally(F.one_hot(labels % 2, 20).log().split(7))).exp() == pytest.approx(
        10, rel=1e-3
    )


@pytest.mark.parametrize("count", [300, ANCHORS + 500])
def test_joint_ignores_the_order(count):
    features, _, text = clusters(count)
    features[:20] = features[20:40]
    order = torch.randperm(count, generator=torch.Generator().manual_seed(1))
    logits, shuffled = adapt(JOINT, features, text)[0], adapt(JOINT, features[order], text)[0]
    assert torch.equal(logits[order], shuffled)


@pytest.mark.parametrize(("count", "noise"), [(1, 0.0), (50, 0.0), (50, 1e-7), (50, 3e-4)])
def test_joint_falls_back_on_the_prompt(count, noise):
    features, _, text = clusters(count)
    jitter = torch.randn(features.shape, generator=torch.Generator().manual_seed(1))
    copies = F.normalize(features[0] + noise * jitter, dim=1)
    logits, state = adapt(JOINT, copies, text)
    for found in (logits, JOINT.recall(evidence(JOINT, copies, text, state))):
        assert (found.softmax(1) - (25 * copies @ text.T).softmax(1)).abs().max() < 1e-3


def test_copies_add_no_evidence_to_joint():
    features, _, text = clusters(100)
    thrice = adapt(JOINT, features.repeat(3, 1), text)[0]
    assert torch.equal(thrice, adapt(JOINT, features, text)[0].repeat(3, 1))


def test_joint_beats_its_prompt_on_the_set_and_on_new_images():
    features, labels, text = clusters(800)
    logits, state = adapt(JOINT, features[:400], text)
    recalled = JOINT.recall(evidence(JOINT, features[400:], text, state))
    prompt = share_equal(features @ text.T, labels)
    assert share_equal(logits, labels[:400]) > prompt + 0.1
    assert share_equal(recalled, labels[400:]) > prompt + 0.1


@pytest.mark.parametrize("dimension", [48, 12], ids=["ridge", "pseudo-inverse"])
def test_oga_equals_its_authors_code(dimension):
    spec = importlib.util.spec_from_file_location("OGA_core", peer("OGA") / "OGA" / "OGA_core.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    features, _, text = clusters(320, dimension=dimension)
    authors, expected = module.GaussAdapt(text), []
    for batch in features.split(32):
        logits = 25 * batch @ text.T
        probs = logits.softmax(1)
        entropies = -(probs * (probs + 1e-9).log()).sum(1)
        authors.update_memory(batch, logits, probs, entropies, probs.argmax(1))
        expected.append(authors.get_MAP(probs, authors.get_log_probs(batch), 0.05, True)[0])
    # The authors store features in fp16.
    found = adapt(OGA, features, text)[0].softmax(1)
    torch.testing.assert_close(found, torch.cat(expected), rtol=0, atol=5e-3)


@pytest.mark.weights
@pytest.mark.parametrize("name", ["tda", "transclip", "stata"])
def test_peers_give_their_authors_answers(name):
    golden = load_file(shared("golden", "sets", "pets_rn50.safetensors"))
    features, _, classes = stored("pets_rn50")
    classifier = ctpt.Classifier(classes, "RN50", method=name, precision="fp32")
    log_probs = classifier.log_probs(features[:1000, None])
    assert share_equal(log_probs, golden[f"{name}.label"]) >= 0.99
    assert (log_probs.amax(1).exp() - golden[f"{name}.confidence"]).abs().mean() < 1e-3


@pytest.mark.weights
def test_joint_is_more_accurate_than_zero_shot_and_calibrated():
    features, labels, classes = stored("pets_rn50")
    zero_shot, joint = (
        ctpt.Classifier(classes, "RN50", method=name, precision="fp32").log_probs(features[:, None])
        for name in ("zeroshot", "joint")
    )
    assert share_equal(joint, labels) > share_equal(zero_shot, labels) + 0.04
    assert joint.amax(1).exp().mean().item() == pytest.approx(share_equal(joint, labels), abs=0.03)
