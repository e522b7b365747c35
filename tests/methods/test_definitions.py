"""The later methods, each against its definition."""

import json
import math
from collections import Counter

import pytest
import torch
from safetensors import safe_open
from torch.testing import assert_close

import literal
from ctpt import Classifier, CtptError, Method, register_method
from ctpt.methods.atpt import negative_angle
from ctpt.methods.otpt import orthogonality
from ctpt.methods.registry import METHODS, resolve
from ctpt.methods.zero import vote
from support import CLASSES, picture

FEATURES = literal.unit(torch.randn(4, 64, 48, generator=torch.Generator().manual_seed(0)))


def dispersion(text):
    return -50 * (text - text.mean(0)).norm(dim=-1).mean()


def orthogonal(text):
    return 18 * sum((text @ row).norm() - 1 for row in text) / len(text)


def angular(text):
    nearest = [max(a @ b for j, b in enumerate(text) if j != i) for i, a in enumerate(text)]
    return -80 * sum(cosine.clamp(-0.99999, 0.99999).arccos() for cosine in nearest) / len(text)


def step(oracle, penalty, views=None):
    """The class features before and after one step, with or without an image's views."""
    context = oracle.initial_context.clone().requires_grad_()
    optimiser, text = torch.optim.AdamW([context], 5e-3), oracle.text_features(context)
    loss = penalty(text)
    if views is not None:
        probabilities = oracle.logits(views, text).softmax(-1)
        loss += literal.entropy(probabilities[literal.entropy(probabilities).argsort()[:6]].mean(0))
    loss.backward()
    optimiser.step()
    return text.detach(), oracle.text_features(context).detach()


def centre(tuned, *_):
    return tuned[0].softmax(-1)


def sals(tuned, untuned, _):
    z, z0 = tuned[0], untuned[0]
    return ((z - z.min()) / (z.max() - z.min()) * (z0.max() - z0.min()) + z0.min()).softmax(-1)


def cooled(tuned, untuned):
    kept = 1 + literal.entropy(tuned[1:].softmax(-1)).argsort()[: int(0.1 * (len(tuned) - 1))]
    log_tau = torch.zeros((), requires_grad=True)
    optimiser = torch.optim.Adam([log_tau], 0.1)
    for _ in range(50):
        optimiser.zero_grad()
        now, then = ((z[kept]).softmax(-1).max(-1).values for z in (tuned / log_tau.exp(), untuned))
        ((now - then) ** 2).mean().backward()
        optimiser.step()
    return (tuned / log_tau.detach().exp()).softmax(-1), kept


def cots(tuned, untuned, _):
    return cooled(tuned, untuned)[0][0]


def ecots(tuned, untuned, text):
    probabilities, kept = cooled(tuned, untuned)
    share = (text @ text.T)[~torch.eye(len(text), dtype=torch.bool)].mean()
    return share * probabilities[0] + (1 - share) * probabilities[kept].mean(0)


@pytest.mark.parametrize(
    ("method", "penalty", "readout"),
    [
        ("otpt", orthogonal, centre),
        ("atpt", angular, centre),
        ("sals", lambda _: 0, sals),
        ("cots", lambda _: 0, cots),
        ("ecots", lambda _: 0, ecots),
        ("ctpt+ecots", dispersion, ecots),
        ("O-TPT + SaLS", orthogonal, sals),
        ("static", dispersion, centre),
        ("static+cots", dispersion, cots),
    ],
)
def test_each_method_follows_its_definition(vit, method, penalty, readout):
    oracle, ours = literal.LiteralCTPT(vit, CLASSES), Classifier(CLASSES, vit, method)
    for views, answer in zip(FEATURES, ours.log_probs(FEATURES), strict=True):
        before, after = step(oracle, penalty, None if method.startswith("static") else views)
        expected = readout(oracle.logits(views, after), oracle.logits(views, before), before)
        assert_close(answer, expected.log(), atol=2e-3, rtol=0)


def test_cots_keeps_a_share_of_the_random_views_alone(vit):
    oracle, views = literal.LiteralCTPT(vit, CLASSES), FEATURES[0, :20]  # it keeps one, not two
    before, after = step(oracle, dispersion)
    expected = cots(oracle.logits(views, after), oracle.logits(views, before), before)
    ours = Classifier(CLASSES, vit, "static+cots").log_probs(views[None])[0]
    assert_close(ours, expected.log(), atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("ours", "definition", "weight"),
    [(orthogonality, orthogonal, 18), (negative_angle, angular, 80)],
)
def test_long_class_lists_get_the_same_regulariser(ours, definition, weight, monkeypatch):
    monkeypatch.setattr("ctpt.methods.atpt._ROWS_AT_ONCE", 25)
    text = FEATURES[0].clone().requires_grad_()  # more classes than dimensions
    values = weight * ours(text[None])[0], definition(text)
    assert_close(*values)
    assert_close(*(torch.autograd.grad(value, text) for value in values))


@pytest.mark.parametrize("seed", range(30))
def test_zero_counts_votes_and_breaks_ties_by_the_next_views(seed):
    torch.manual_seed(seed)
    logits = torch.randn([1, 7, 20][seed % 3], 4)
    ranked = logits[literal.entropy(logits.softmax(-1)).argsort()]
    choices, voters = ranked.argmax(-1).tolist(), max(1, int(0.3 * len(logits)))
    votes = Counter(choices[:voters])
    tied = [label for label, count in votes.items() if count == max(votes.values())]
    if len(tied) > 1:
        votes.update([label for label in choices[voters:] if label in tied][:1])
    counts = torch.tensor([votes[label] for label in range(4)])
    expected = (counts + ranked[:voters].softmax(-1).mean(0)) / (counts.sum() + 1)
    ours = vote(logits[None], 0.3)[0].softmax(-1)
    assert_close(ours, expected)
    assert counts[ours.argmax()] == counts.max()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("views", [1, 5])
def test_every_method_answers_with_any_number_of_views_and_prompts(vit, method, views):
    classifier = Classifier(["a", "a", "b"], vit, method, ["a photo of a", "some"], views=views)
    (prediction,) = classifier.predict(picture(0))
    assert prediction.log_probs.isfinite().all()
    assert prediction.probabilities.sum().item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("method", "dataset", "expected"),
    [
        ("otpt", "ImageNetR", {"lam": 2}),
        ("cots", "ImageNetR", {"augmix": False}),
        ("ecots", "Food101", {"augmix": True}),
        ("rtpt", "ImageNetA", {"augmix": False}),
        ("tps", "ImageNetV2", {"augmix": False}),
        ("mta", "Food101", {"augmix": False, "steps": 0}),
        ("atpt", "ImageNetR", {"lam": 10}),
        ("zero", "", {"steps": 0, "views": 64, "augmix": False, "keep": 0.3}),
        ("static", "", {"steps": 1, "views": 1}),
        ("static+zero", "", {"steps": 1, "views": 64, "augmix": False, "keep": 0.3}),
        ("ctpt+zero", "", {"lam": 50, "augmix": True, "keep": 0.1}),
    ],
)
def test_each_method_has_its_own_defaults(method, dataset, expected):
    assert expected.items() <= vars(resolve(method, dataset=dataset)).items()


@pytest.mark.parametrize("method", ["ctpt+otpt", "ecots+ctpt", "ctpt+sals+cots", "ctpt+"])
def test_a_meaningless_combination_is_refused(method):
    with pytest.raises(CtptError):
        resolve(method)


def test_saved_embeddings_work_with_stock_clips_image_encoder(vit):
    classifier = Classifier(CLASSES, vit, "static", ["a photo of a", "a picture of the"])
    classifier.save_embeddings("classes.safetensors")
    with safe_open("classes.safetensors", "pt") as file:
        embeddings, scale = file.get_tensor("embeddings"), file.get_tensor("logit_scale")
        about = {key: json.loads(value) for key, value in file.metadata().items()}
    feature = literal.unit(vit.encode_image(literal.centre_view(picture(0), 32)[None]))[0]
    expected = classifier.predict(picture(0))[0].probabilities
    assert_close((scale * feature @ embeddings.T).softmax(-1), expected, atol=1e-5, rtol=0)
    assert (about["format"], about["classes"]) == (1, CLASSES)
    with pytest.raises(CtptError, match="depend on the image"):
        Classifier(CLASSES, vit).class_embeddings()


def test_a_method_from_outside_combines_with_ours(vit, monkeypatch):
    monkeypatch.setattr("ctpt.methods.registry.METHODS", dict(METHODS))
    register_method("flat", Method(readout=lambda evidence: 0 * evidence.tuned[:, 0]))
    answer = Classifier(CLASSES, vit, "ctpt+flat").log_probs(FEATURES)
    assert_close(answer, torch.full((4, 5), -math.log(5)))
    with pytest.raises(CtptError, match="not taken"):
        register_method("CTPT", Method())
