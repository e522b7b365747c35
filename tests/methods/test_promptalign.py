"""MaPLe, its statistics and PromptAlign, one after the other. `test_authors.py` has the parity."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import literal
from ctpt import Classifier, PromptAlign, atfd, load_backbone
from ctpt.errors import InputError
from ctpt.images.views import ViewMaker
from ctpt.methods.alignment import tuning_settings
from ctpt.methods.source_statistics import Statistics
from ctpt.model.learned import LearnedPrompt
from support import CLASSES, read_predictions, read_results, save_picture
from support_training import log_probs, new_model, random_batch, train_args


def aligner(vit, **options):
    Statistics(torch.zeros(3, 19, 128), torch.ones(3, 19, 128), {}).write(Path("source.pt"))
    learned = LearnedPrompt.of(new_model("MaPLe", vit))
    return PromptAlign(CLASSES, vit, checkpoint=learned, statistics="source.pt", **options)


@pytest.fixture
def align_args(cli, root, weights):
    """Arguments for PromptAlign, once MaPLe is trained into the folder `maple`."""
    cli(*train_args(root, weights, "MaPLeCTPT", "maple"))
    args = partial(train_args, root, weights, "PromptAlignCTPT")
    return lambda out, *more: args(out, "--model-dir", "maple", "TRAINER.CTPT.VIEWS", 20, *more)


@pytest.fixture
def stats(cli, root, weights):
    flags = ["--root", root, "--dataset", "eurosat", "--backbone", weights, "--model-dir", "maple"]
    return partial(cli, "stats", *flags)


def test_statistics_are_the_moments_of_the_blocks_inputs(vit, tmp_path):
    model, inputs = new_model("MaPLe", vit), []
    paths = [str(save_picture(tmp_path / f"{i}.png", i)) for i in range(11)]
    pixels = torch.stack([literal.centre_view(Image.open(path), 32) for path in paths])
    with torch.no_grad():
        model.backbone.visual(pixels, model.learner.image(), inputs)
    Statistics.compute(model, paths, False, {}).write(tmp_path / "statistics.pt")
    found = Statistics.read(tmp_path / "statistics.pt", model)
    expected = torch.var_mean(torch.stack(inputs), 1, correction=0)
    assert_close((found.variances, found.means), expected, atol=1e-5, rtol=1e-4)
    assert found.source == {"images": 11}


def test_only_the_kept_views_get_a_graph_and_each_image_starts_afresh(vit, monkeypatch):
    method, tracked = aligner(vit, lr=0.04), []
    normalise, (first, second) = method.model.backbone.normalise, random_batch(0, 2, 64).views
    monkeypatch.setattr(
        method.model.backbone,
        "normalise",
        lambda views: tracked.append(len(views) * torch.is_grad_enabled()) or normalise(views),
    )
    with torch.no_grad():
        answers = [method.answer(views).log_probs for views in (first, second, first)]
    assert sum(tracked) == 3 * 6
    assert torch.equal(answers[0], answers[2])


def test_lambda_subtracts_the_dispersion(vit):
    plain, spread, views = aligner(vit, lam=0), aligner(vit, lam=50), random_batch(0).views[:, 0]
    model = plain.model
    difference = (plain.loss(views, 3, 3, model) - spread.loss(views, 3, 3, model))[0]
    assert_close(difference, 50 * atfd(model.class_features()[0]))


def test_the_three_commands_run_one_after_the_other(cli, align_args, stats):
    assert "`ctpt stats`" in cli(*align_args("spread"), status=1).err
    assert "statistics of 12 images" in stats("--limit", 12).out
    cli(*align_args("spread"))
    cli(*align_args("plain", "TRAINER.CTPT.LAMBDA", 0))
    spread, plain = (read_results(Path(out)) for out in ("spread", "plain"))
    assert spread["atfd"] > plain["atfd"]
    assert [spread["settings"][key] for key in ("lam", "lr", "augmix")] == [50, 5e-4, False]
    cli(*align_args("untuned", "TRAINER.CTPT.STEPS", 0))
    np.testing.assert_allclose(log_probs("untuned"), log_probs("maple"), atol=1e-4)
    assert np.abs(log_probs("plain") - log_probs("maple")).max() > 0.01


def test_the_authors_pair_of_files_serves_as_ours_does(cli, align_args, stats):
    stats("--output", "ours.pt")
    content = torch.load("ours.pt", weights_only=True)
    torch.save(content["means"], "a_means.pt")

    def run(name, status=0):
        more = ["TRAINER.CTPT.ALIGN.STATS", name, "DATASET.LIMIT", 3]
        return cli(*align_args(Path(name).stem, *more), status=status)

    assert "a_vars.pt" in run("a_means.pt", status=1).err
    torch.save(content["vars"][:, :17], "a_vars.pt")
    assert "a_vars.pt holds statistics of shape [3, 17, 128]" in run("a_means.pt", status=1).err
    torch.save(content | {"format": 2}, "newer.pt")
    assert "format 2" in run("newer.pt", status=1).err
    torch.save(content["vars"], "a_vars.pt")
    run("a_means.pt")
    run("ours.pt")
    np.testing.assert_array_equal(log_probs("a_means"), log_probs("ours"))


def test_promptalign_needs_maple_and_a_vit(cli, root, weights, resnet):
    args = train_args(root, weights, "PromptAlignCTPT", "out")
    assert "MaPLeCTPT run" in cli(*args, status=1).err
    torch.save({"ctx": torch.zeros(4, 128)}, "coop.pt")
    assert "is a CoOp checkpoint" in cli(*args, "--model-dir", "coop.pt", status=1).err
    with pytest.raises(InputError, match="needs a ViT"):
        new_model("MaPLe", resnet)


def test_the_learning_rate_follows_the_paper():
    names = ["StanfordCars", "DescribableTextures", "ImageNetA", "EuroSAT", "Folder"]
    assert [tuning_settings(name).lr for name in names] == [0.04, 0.04, 0.04, 5e-4, 5e-4]


def test_python_gives_the_trainers_answers(cli, align_args, stats, vit, root):
    stats()
    cli(*align_args("out", "DATASET.LIMIT", 3))
    paths = [record["path"] for record in read_predictions(Path("out"))]
    for statistics in (None, sorted(root.glob("eurosat/2750/*/train*"))):
        method = PromptAlign(CLASSES, vit, checkpoint="maple", statistics=statistics, views=20)
        answers = [answer.log_probs for answer in method.predict(paths)]
        np.testing.assert_allclose(answers, log_probs("out"), atol=1e-4)


@pytest.mark.usefixtures("align_args")
def test_a_maple_checkpoint_classifies_with_a_cache_of_its_own(vit):
    paths = [record["path"] for record in read_predictions(Path("maple"))]
    Classifier(CLASSES, vit, "zeroshot", cache=True).predict(paths)
    answers = Classifier(CLASSES, vit, checkpoint="maple", cache=True).predict(paths)
    expected = LearnedPrompt.read("maple").bind(load_backbone(vit), CLASSES)
    views = torch.stack([ViewMaker(32, 1, False, 0).centre_view(Image.open(p)) for p in paths])
    logits = expected.logits(expected.image_features(views), expected.class_features())
    assert_close(torch.stack([x.log_probs for x in answers]), logits.log_softmax(-1).detach())
    with pytest.raises(InputError, match="only PromptAlign can tune"):
        Classifier(CLASSES, vit, "ctpt", checkpoint="maple")
