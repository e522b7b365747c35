"""Prompts by name and descriptions, against stock CLIP's own text encoder."""

import json
from pathlib import Path

import clip
import pytest
import torch
import torch.nn.functional as F

from ctpt import Classifier, CtptError, atfd
from ctpt.methods.predictor import written_prompts
from ctpt.methods.templates import templates_of
from ctpt.model.loaders import load_backbone
from support import CLASSES, picture, read_results

DESCRIBED = {
    "Cat": ["A cat has whiskers.", " It purrs. "],
    "big dog": ["A {} barks!", "", "x", "y"],
}


def pooled(model, sentences_by_class):
    """OpenAI's recipe: normalise each sentence, average, and normalise again."""
    features = (model.encode_text(clip.tokenize(x, truncate=True)) for x in sentences_by_class)
    return F.normalize(torch.stack([F.normalize(x, dim=-1).mean(0) for x in features]), dim=-1)


def embeddings(model, prompt, classes=CLASSES, **options):
    return Classifier(classes, model, "zeroshot", prompt, **options).class_embeddings()


@pytest.mark.parametrize(
    ("names", "count"), [(["seven"], 7), (["eighty"], 80), (["seven", "template"], 8)]
)
def test_a_named_ensemble_is_renormalised(vit, names, count):
    templates = [text for name in names for text in templates_of(name)]
    assert len(set(templates)) == count
    expected = pooled(vit, [[text.format(name) for text in templates] for name in ("cat", "dog")])
    torch.testing.assert_close(embeddings(vit, names, ["cat", "dog"]), expected)


def test_a_list_stays_the_papers_ensemble(vit):
    listed = embeddings(vit, templates_of("seven"))
    assert listed.norm(dim=-1).max() < 0.99
    torch.testing.assert_close(F.normalize(listed, dim=-1), embeddings(vit, "seven"))


def test_the_template_follows_the_benchmark(vit):
    assert embeddings(vit, "template", dataset="EuroSAT").equal(
        embeddings(vit, "a centered satellite photo of {}.")
    )
    assert embeddings(vit, "template").equal(embeddings(vit, "a photo of a"))


def test_descriptions_are_pooled_by_class_and_long_ones_are_cut(vit, capsys):
    long = "very " * 90
    found = embeddings(vit, DESCRIBED | {"cat": long, "owl": []}, ["big_dog", "cat"])
    expected = [["A big dog barks!", "x", "y"], ["A cat has whiskers.", "It purrs.", long]]
    torch.testing.assert_close(found, pooled(vit, expected))
    assert "77 tokens: 1" in capsys.readouterr().err


def test_tuning_moves_every_templates_words(vit):
    backbone = load_backbone(vit)
    tuned = Classifier(CLASSES, backbone, "static", "seven", lr=1e-4)
    assert atfd(tuned.class_embeddings()) > atfd(embeddings(backbone, "seven"))
    (prompt,) = written_prompts(backbone, CLASSES, tuned.settings)
    slots = [{~token for token in sentence if token < 0} for sentence in prompt.by_class()[0]]
    assert sorted(slot for own in slots for slot in own) == list(range(len(prompt.context_tokens)))


@pytest.mark.parametrize("prompt", ["template", "seven", "described.json"])
def test_the_settings_rebuild_the_classifier_without_the_file(vit, prompt):
    Path("described.json").write_text(json.dumps(DESCRIBED))
    first = Classifier(["cat", "big dog"], vit, "tps", prompt, dataset="EuroSAT", views=3)
    Path("described.json").unlink()
    again = Classifier(first.classes, vit, **json.loads(json.dumps(first.settings.describe())))
    assert again.predict(picture(0))[0].log_probs.equal(first.predict(picture(0))[0].log_probs)


def test_a_run_is_refused_once_its_descriptions_change(cli, run_args):
    arguments = [*run_args, "--trainer", "ZeroShot", "TRAINER.CTPT.PROMPT", "d.json"]
    Path("d.json").write_text(json.dumps({name: [f"A {name}."] for name in CLASSES}))
    cli(*arguments)
    assert read_results(Path("out"))["settings"]["prompt"] == ["descriptions"]
    Path("d.json").write_text(json.dumps({name: [f"One {name}."] for name in CLASSES}))
    assert "descriptions was" in cli(*arguments, status=1).err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"cat": ["A cat."]}, "no description of 'dog'"),
        (["a photo of a {}"], "each class name its descriptions"),
        ({"cat": [1], "dog": []}, "'cat' needs a list of sentences"),
        ({"cat": ["A cat."], "dog": ["A dog."]}, "no words to tune"),
    ],
)
def test_descriptions_that_cannot_serve_are_refused(vit, content, message):
    Path("d.json").write_text(json.dumps(content))
    with pytest.raises(CtptError, match=message):
        Classifier(["cat", "dog"], vit, "ctpt", "d.json")
