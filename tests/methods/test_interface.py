"""Methods from outside the package, through the public interface alone."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import literal
from ctpt import Classifier, CtptError, Method, register_method
from ctpt.methods.registry import METHODS
from support import CLASSES, picture, read_results, save_picture

FEATURES = literal.unit(torch.randn(7, 10, 48, generator=torch.Generator().manual_seed(0)))


@pytest.fixture(autouse=True)
def _own_registry():
    before = dict(METHODS)
    yield
    METHODS.clear()
    METHODS.update(before)


def test_a_loss_and_a_choice_of_views(vit):
    def last_view(evidence):
        return torch.full((len(evidence.views), 1), 9)

    def towards_the_first_class(evidence):
        return -(evidence.views[:, 0] * evidence.classes[:, 0]).sum(-1)

    register_method("mine", Method(select=last_view, loss=towards_the_first_class))
    oracle = literal.LiteralCTPT(vit, CLASSES)
    for views, ours in zip(
        FEATURES, Classifier(CLASSES, vit, "mine").log_probs(FEATURES), strict=True
    ):
        context = oracle.initial_context.clone().requires_grad_()
        optimiser = torch.optim.AdamW([context], 5e-3)
        (-views[9] @ oracle.text_features(context)[0]).backward()
        optimiser.step()
        expected = oracle.logits(views[0], oracle.text_features(context)).log_softmax(-1)
        assert_close(ours, expected.detach(), atol=2e-3, rtol=0)


def running_bias(evidence):
    logits = evidence.tuned[:, 0]
    evidence.state["sum"] = evidence.state.get("sum", 0) + logits.sum(0)
    return logits - evidence.options["weight"] * evidence.state["sum"]


def stored_bias(evidence):
    return evidence.tuned[:, 0] - evidence.options["weight"] * evidence.state["sum"]


def register_bias(scope, batch=1):
    shared = {"tunes": "never", "reads_views": False, "options": {"weight": 0.5}}
    register_method(
        "bias", Method(readout=running_bias, recall=stored_bias, scope=scope, batch=batch, **shared)
    )


@pytest.mark.parametrize(("scope", "batch"), [("stream", 1), ("stream", 3), ("set", 7)])
def test_state_lasts_for_one_call(vit, scope, batch):
    register_bias(scope, batch)
    images = [picture(seed) for seed in range(7)]
    plain = Classifier(CLASSES, vit, "zeroshot")
    features = plain.encode(images)
    logits = 25 * features[:, 0] @ plain.class_embeddings().T
    sums = logits.cumsum(0)[[min(6, i // batch * batch + batch - 1) for i in range(7)]]
    classifier = Classifier(CLASSES, vit, "bias", weight=2)
    for _ in range(2):
        answers = list(classifier.stream([*images[:2], "absent.jpg", *images[2:]]))
        assert isinstance(answers.pop(2), OSError)
        for ours in (torch.stack([x.log_probs for x in answers]), classifier.log_probs(features)):
            assert_close(ours, (logits - 2 * sums).log_softmax(-1), atol=1e-3, rtol=0)
    for adapted in map(classifier.adapt, (images, features)):
        expected = (logits[0] - 2 * logits.sum(0)).log_softmax(-1)
        assert_close(adapted.predict(images[0])[0].log_probs, expected, atol=1e-3, rtol=0)


def test_a_stream_method_answers_a_live_source_at_once(vit):
    register_bias("stream")
    asked = []
    frames = (asked.append(seed) or picture(seed) for seed in range(500))
    next(Classifier(CLASSES, vit, "bias").stream(frames))
    assert asked == [0]


def test_every_interface_reads_a_methods_own_option(cli, run_args, vit, weights):
    register_bias("stream")
    cli(*run_args, "TRAINER.CTPT.METHOD", "bias", "TRAINER.CTPT.WEIGHT", 0)
    assert read_results(Path("out"))["settings"]["weight"] == 0
    assert "weight=0" in cli("report", "out").out
    flags = ["--classes", "cat,dog", "--backbone", weights, "--method", "bias", "--json"]
    path = save_picture(Path("a.png"), 0)
    (row,) = json.loads(cli("predict", path, *flags, "--option", "weight=1").out)
    assert row["confidence"] == 0.5
    with pytest.raises(CtptError, match="Did you mean 'weight'"):
        Classifier(CLASSES, vit, "bias", wieght=1)
    with pytest.raises(CtptError, match="weight must be a number"):
        Classifier(CLASSES, vit, "bias", weight="much")


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"readout": lambda x: x.tuned}, r"read-out must return a tensor \[1, 5\].*\[1, 10, 5\]"),
        ({"readout": lambda x: x.tuned[:, 0] / 0}, "not finite"),
        ({"loss": lambda x: x.tuned.mean()}, r"loss must return a tensor \[1\]"),
        ({"select": lambda _: [0]}, "choice of views.*got list"),
    ],
)
def test_a_wrong_result_names_its_part(vit, part, message):
    register_method("wrong", Method(**part))
    with pytest.raises(CtptError, match=message):
        Classifier(CLASSES, vit, "wrong").log_probs(FEATURES[:1])


def test_a_per_image_method_cannot_adapt(vit):
    with pytest.raises(CtptError, match="Use the method joint"):
        Classifier(CLASSES, vit).adapt(picture(0))


def test_a_read_out_cannot_change_its_classifier(vit):
    def drifting(evidence):
        evidence.state.setdefault("prototypes", evidence.classes[0]).add_(evidence.views[0, 0])
        return evidence.views[:, 0] @ evidence.state["prototypes"].T

    register_method("drift", Method(readout=drifting, scope="stream", tunes="never"))
    classifier = Classifier(CLASSES, vit, "drift")
    before = classifier.with_classes(CLASSES).log_probs(FEATURES)
    assert all(classifier.log_probs(FEATURES).equal(before) for _ in range(2))
