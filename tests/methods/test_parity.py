"""The fast path against the literal one, on tiny random models."""

import random

import clip
import pytest
import torch
from torch.testing import assert_close

import literal
from ctpt import Classifier, atfd, load_backbone
from ctpt.model.classes import ClassEncoder
from ctpt.model.hardware import Hardware
from ctpt.model.prompts import build_prompt
from support import CLASSES, picture

WORDS = ["red", "red fox", "sea", "lion", "sea_lion", "X-47B", "café", "東京", "A300", "o'clock"]
PROMPTS = ["a photo of a", "there are {} objects", "a pixelated daguerreotype of", "{} from above"]


def random_classes(rng, count):
    return [" ".join(rng.choices(WORDS, k=rng.randint(1, 3))) for _ in range(count)]


def random_features(seed, *shape):
    return literal.unit(torch.randn(*shape, 48, generator=torch.Generator().manual_seed(seed)))


@pytest.fixture(params=["onednn", "plain"])
def _kernels(request, monkeypatch, vit):
    """The plain kernels are the ones that CUDA and Arm use."""
    if request.param == "plain":
        monkeypatch.setattr(Hardware, "onednn", False)
    elif torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("oneDNN's kernels are used on x86")
    else:
        monkeypatch.setattr(Hardware, "onednn_linear", True)
    assert load_backbone(vit).text.project.weight.is_mkldnn == (request.param == "onednn")


@pytest.mark.usefixtures("_kernels")
@pytest.mark.parametrize("seed", range(12))
def test_tuned_answers_equal_the_literal_ones(vit, seed):
    rng = random.Random(seed)
    classes = random_classes(rng, rng.choice([2, 7, 40]))
    settings = {
        "prompt": PROMPTS[seed % 4],
        "lam": rng.choice([0, 20, 50]),
        "lr": rng.choice([5e-3, 1e-3]),
        "steps": 1 + seed % 3,
        "keep": rng.choice([0.1, 0.5]),
    }
    features = random_features(seed, 3, rng.choice([1, 9, 64]))
    oracle = literal.LiteralCTPT(vit, classes, **settings)
    expected = torch.stack([oracle.log_probs(views) for views in features])
    assert_close(
        Classifier(classes, vit, **settings).log_probs(features), expected, atol=2e-3, rtol=0
    )


@pytest.mark.parametrize("seed", range(8))
def test_text_features_and_their_gradient_equal_the_literal_ones(vit, seed):
    rng = random.Random(seed)
    classes, prompt = random_classes(rng, rng.randint(2, 80)), PROMPTS[seed % 4]
    oracle = literal.LiteralCTPT(vit, classes, prompt)
    backbone = load_backbone(vit)
    encoder = ClassEncoder(backbone, build_prompt(backbone.tokenizer, prompt, classes))
    assert_close(encoder.initial_context, oracle.initial_context, atol=0, rtol=0)
    torch.manual_seed(seed)
    contexts = (0.02 * torch.randn(2, *oracle.initial_context.shape)).requires_grad_()
    ours, theirs = encoder(contexts), torch.stack([oracle.text_features(c) for c in contexts])
    assert_close(ours, theirs, atol=1e-5, rtol=0)
    outer = torch.randn_like(ours)
    gradients = [torch.autograd.grad(features, contexts, outer)[0] for features in (ours, theirs)]
    assert_close(*gradients, atol=1e-5 * gradients[1].abs().max(), rtol=0)


@pytest.mark.usefixtures("_kernels")
def test_image_features_equal_stock_clips(model):
    images = [picture(seed, size) for seed, size in enumerate([(70, 50), (33, 90), (200, 201)])]
    views = torch.stack([literal.centre_view(i, model.visual.input_resolution) for i in images])
    ours = Classifier(CLASSES, model, views=3).encode(images)
    assert_close(ours[:, 0], literal.unit(model.encode_image(views)), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("prompt", "sentence"),
    [
        ("a photo of a", "a photo of a {}."),
        ("a_photo_of_a", "a photo of a {}."),
        ("a photo of a {}.", "a photo of a {}."),
        ("a {}, a type of pet", "a {}, a type of pet."),
        ('the word "{}"!', 'the word "{}"!'),
        ("a {class} up close", "a {} up close."),
        ("a_[CLS]_up_close", "a {} up close."),
        ("many {}s", "many {}s."),
        ("{}", "{}."),
    ],
)
def test_zero_shot_reads_the_same_sentences_as_stock_clip(vit, prompt, sentence):
    classes = ["cat", "Acme Inc.", "crane (bird)", "{}", "100%", "=sum|x"]
    text = vit.encode_text(clip.tokenize([sentence.replace("{}", name) for name in classes]))
    features = random_features(0, 4, 2)
    expected = (25 * features[:, 0] @ literal.unit(text).T).log_softmax(-1)
    ours = Classifier(classes, vit, "zeroshot", prompt).log_probs(features)
    assert_close(ours, expected, atol=2e-4, rtol=0)


def test_an_ensemble_averages_the_logits_of_separately_tuned_prompts(vit):
    features = random_features(0, 1, 20)
    each = [literal.LiteralCTPT(vit, CLASSES, prompt).log_probs(features[0]) for prompt in PROMPTS]
    ours = Classifier(CLASSES, vit, prompt=PROMPTS).log_probs(features)[0]
    assert_close(ours, torch.stack(each).mean(0).log_softmax(-1), atol=2e-3, rtol=0)


@pytest.mark.parametrize("prompt", [PROMPTS[0], PROMPTS])
def test_too_little_memory_for_the_graphs_gives_the_same_answers(vit, prompt, monkeypatch):
    features = random_features(0, 3, 20)
    expected = Classifier(CLASSES, vit, prompt=prompt).log_probs(features)
    monkeypatch.setattr(Hardware, "graph_bytes", lambda _: 1)
    ours = Classifier(CLASSES, vit, prompt=prompt).log_probs(features)
    assert_close(ours, expected, atol=1e-3, rtol=0)


def test_a_prediction_reports_the_dispersion_of_its_tuned_features(vit):
    classifier, oracle = Classifier(CLASSES, vit, views=10), literal.LiteralCTPT(vit, CLASSES)
    tuned = oracle.text_features(oracle.tune(classifier.encode(picture(0))[0]))
    assert classifier.predict(picture(0))[0].atfd == pytest.approx(atfd(tuned).item(), abs=1e-5)
    assert atfd(tuned) > atfd(oracle.text_features(oracle.initial_context))
