"""The trainers that learn from labels, on tiny random models."""

import copy
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ctpt import Classifier
from ctpt.experiments.options import from_node
from ctpt.experiments.setup import CONFIGS, configure
from ctpt.experiments.trainers import learning
from ctpt.images.views import ViewMaker
from ctpt.model.checkpoint import Checkpoint
from ctpt.model.maple import Maple
from ctpt.model.prompted import PromptedClip
from ctpt.split import Sample
from ctpt.training.augment import TRANSFORMS, Augment
from ctpt.training.batches import Batches
from ctpt.training.loop import Objective, step
from ctpt.training.optim import Optim
from literal_coop import LiteralCoOp
from support import (
    CLASSES,
    REPO,
    check_under_other_default_dtypes,
    python,
    read_predictions,
    read_results,
    save_picture,
)
from support_training import log_probs, new_model, normalised, random_batch, train_args

CFG = configure("demo", "rn50", {"TRAINER.NAME": "CoOpCTPT"}, "")
OPTIM = from_node(Optim, CFG.OPTIM)


@pytest.fixture
def args(root, weights):
    return partial(train_args, root, weights)


def change_after_a_step(model):
    before = torch.nn.utils.parameters_to_vector(model.learner.parameters()).detach()
    step(Objective(model, 1.0), torch.optim.SGD(model.learner.parameters(), 1), random_batch(0))
    return torch.nn.utils.parameters_to_vector(model.learner.parameters()).detach() - before


@pytest.mark.parametrize("lam", [0, 1, 20])
def test_coops_steps_equal_the_literal_ones(vit, lam):
    model = new_model("CoOp", vit)
    oracle = LiteralCoOp(vit, CLASSES, model.learner.ctx.detach(), lam)
    objective, optimiser = Objective(model, lam), OPTIM.optimiser(model.learner.parameters())
    for batch in map(random_batch, range(3)):
        pixels = normalised(batch.views[:, 0])
        expected = oracle.train_step(oracle.image_features(pixels), batch.labels)
        assert step(objective, optimiser, batch)[0].item() == pytest.approx(expected, abs=1e-4)
    assert_close(model.learner.ctx, oracle.context, atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", ["CoOp", "CoCoOp", "MaPLe"])
def test_a_step_is_the_same_in_parts_and_close_in_fp16(vit, family, monkeypatch):
    expected = change_after_a_step(new_model(family, vit))
    half = new_model(family, vit, "fp16")
    assert (change_after_a_step(half) - expected).norm() < 0.02 * expected.norm()
    assert {parameter.dtype for parameter in half.learner.parameters()} == {torch.float32}
    for kind in (PromptedClip, Maple):
        monkeypatch.setattr(kind, "images_per_graph", 4)
    assert (change_after_a_step(new_model(family, vit)) - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("family", ["CoOp", "CoCoOp", "MaPLe"])
@pytest.mark.parametrize("layer", ["visual.conv1.weight", "text_projection"])
def test_a_step_that_overflows_is_taken_in_fp32(vit, family, layer):
    large = copy.deepcopy(vit)
    large.state_dict()[layer].mul_(1e6)
    expected = change_after_a_step(new_model(family, large))
    assert_close(change_after_a_step(new_model(family, large, "fp16")), expected)


def test_coops_schedule_is_a_small_rate_and_then_a_cosine():
    rates = [replace(OPTIM, max_epoch=4).rate(epoch) for epoch in range(4)]
    assert rates == pytest.approx([1e-5, 0.002, 0.001 * (1 + 0.5**0.5), 0.001])


def test_views_depend_on_the_seed_and_the_epoch_but_not_on_workers(tmp_path):
    samples = [Sample(str(save_picture(tmp_path / f"{i}.png", i)), i) for i in range(5)]
    transform = replace(from_node(Augment, CFG.INPUT), transforms=TRANSFORMS).build(
        ViewMaker(32, 1, False, 0)
    )

    def load(seed, epochs, workers=0):
        batches = Batches(transform, 2, seed, views=2)
        return list(batches.load([(epoch, samples) for epoch in epochs], workers))

    both = load(1, [0, 1])
    assert [(b.epoch, b.ends_epoch) for b in both] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert_close([b[-2:] for b in load(1, [1], workers=1)], [b[-2:] for b in both[2:]])
    assert not torch.equal(both[0].views[:, 0], both[0].views[:, 1])
    assert not torch.equal(both[0].views, both[2].views)
    assert not torch.equal(both[0].views, load(2, [0])[0].views)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems start workers afresh")
def test_workers_need_no_main_guard_in_the_users_script():
    save_picture(Path("a.png"), 0)
    Path("mine.py").write_text(
        "import torch\nfrom ctpt.training.batches import Batches\n"
        "batches = Batches(lambda image: torch.zeros(3, 8, 8), 1, 0)\n"
        "print(len(list(batches.load([(0, [('a.png', 0)] * 3)], workers=1))))"
    )
    assert python("mine.py").stdout == "3\n"


@pytest.mark.parametrize(
    ("trainer", "config", "more"),
    [
        ("CoOpCTPT", "vit_b16", ["TEST.FINAL_MODEL", "best_val"]),
        ("CoCoOpCTPT", "vit_b16", ["OPTIM.NAME", "adam"]),
        ("MaPLeCTPT", "vit_b16", []),
        ("SwapPrompt", "vit_b16", []),
        ("SwapPrompt", "vit_b16_online", ["TRAINER.CTPT.SWAP.ONLINE_BATCH", 8]),
    ],
)
def test_an_interrupted_run_ends_as_a_whole_one(cli, args, monkeypatch, trainer, config, more):
    cli(*args(trainer, "whole", *more, config=config))
    save_epoch = learning.save_epoch

    def interrupt_the_third(folder, content, keep_every):
        if content["epoch"] == 3:
            raise KeyboardInterrupt
        save_epoch(folder, content, keep_every)

    with monkeypatch.context() as patch:
        patch.setattr(learning, "save_epoch", interrupt_the_third)
        cli(*args(trainer, "parts", *more, config=config), status=130)
    refusal = cli(*args(trainer, "parts", *more, "OPTIM.LR", 0.1, config=config), status=1)
    assert "other settings" in refusal.err
    assert "Resuming after epoch 2" in cli(*args(trainer, "parts", *more, config=config)).out
    assert Checkpoint.read("parts").digest == Checkpoint.read("whole").digest
    np.testing.assert_array_equal(log_probs("parts"), log_probs("whole"))


def test_resume_goes_on_from_another_folder(cli, args):
    cli(*args("CoOpCTPT", "whole", "TRAIN.CHECKPOINT_FREQ", 2, "TEST.NO_TEST", True))
    names = sorted(path.name for path in Path("whole/prompt_learner").iterdir())
    assert names == ["checkpoint", "model.pth.tar-2", "model.pth.tar-3"]
    assert not Path("whole/results.json").exists()
    shutil.copytree("whole", "cut")
    Path("cut/prompt_learner/checkpoint").write_text("model.pth.tar-2\n")
    assert "epoch [2/3]" not in cli(*args("CoOpCTPT", "rest", "--resume", "cut")).out
    assert Checkpoint.read("rest").digest == Checkpoint.read("whole").digest


def test_best_val_tests_the_best_epoch(cli, args):
    more = ["TEST.FINAL_MODEL", "best_val", "TEST.SPLIT", "val", "OPTIM.MAX_EPOCH", 4]
    lines = cli(*args("CoOpCTPT", "out", *more)).out.splitlines()
    results = [float(line.split()[-1]) for line in lines if line.startswith("val accuracy")]
    best = Checkpoint.read("out").extras
    assert (best["epoch"], best["val_result"]) == (1 + np.argmax(results), max(results))
    cli(*args("CoOpCTPT", "again", "TEST.SPLIT", "val", "--eval-only", "--model-dir", "out"))
    np.testing.assert_array_equal(log_probs("again"), log_probs("out"))


@pytest.mark.parametrize(
    ("trainer", "more"),
    [("CoCoOpCTPT", ["DATASET.NUM_SHOTS", 1]), ("SwapPrompt", ["TRAINER.CTPT.SWAP.TOP_K", 9])],
)
@pytest.mark.slow
def test_two_ranks_give_the_result_of_one(cli, args, trainer, more):
    """A batch of 1 leaves a rank idle, and one of 7 splits unevenly."""
    more = [*more, "DATALOADER.TRAIN_X.BATCH_SIZE", 1 if trainer == "CoCoOpCTPT" else 7]
    cli(*args(trainer, "one", *more))
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    python(*torchrun, "--nproc-per-node=2", REPO / "train.py", *args(trainer, "two", *more)[1:])
    assert_close(Checkpoint.read("two").tensors, Checkpoint.read("one").tensors, atol=1e-5, rtol=0)
    np.testing.assert_allclose(log_probs("two"), log_probs("one"), atol=1e-3)


def test_training_lowers_the_loss_and_lambda_raises_the_dispersion(cli, args):
    fixed = ["--transforms", "normalize", "--seed", 1, "DATALOADER.TRAIN_X.BATCH_SIZE", 20]
    for lam in (0, 10):
        cli(*args("CoOpCTPT", lam, *fixed, "OPTIM.MAX_EPOCH", 6, "TRAINER.CTPT.LAMBDA", lam))
    lines = Path("0/log.txt").read_text().splitlines()
    losses = [float(line.split()[5]) for line in lines if line.startswith("epoch")]
    assert len(losses) == 6
    assert losses[-1] < losses[0]
    assert read_results(Path("10"))["atfd"] > read_results(Path("0"))["atfd"]


@pytest.mark.parametrize(
    ("trainer", "more"),
    [
        ("CoOpCTPT", ["TRAINER.COOP.CLASS_TOKEN_POSITION", "middle", "TRAINER.COOP.CSC", True]),
        ("CoOpCTPT", ["TRAINER.COOP.CTX_INIT", "a pixelated daguerreotype"]),
        ("CoCoOpCTPT", []),
    ],
)
def test_a_checkpoint_carries_its_layout_to_test_time(cli, args, weights, trainer, more):
    cli(*args(trainer, "out", *more))
    paths = [record["path"] for record in read_predictions(Path("out"))]
    answers = Classifier(CLASSES, weights, "zeroshot", checkpoint="out").predict(paths)
    np.testing.assert_allclose([a.log_probs for a in answers], log_probs("out"), atol=1e-4)


def test_a_prompt_is_tested_on_other_classes_unless_it_is_class_specific(cli, args, resnet):
    cli(*args("CoOpCTPT", "shared", "DATASET.SUBSAMPLE_CLASSES", "base"))
    cli(*args("CoOpCTPT", "own", "TRAINER.COOP.CSC", True))
    elsewhere = args("CoOpCTPT", "demo", "--dataset", "demo", "--eval-only", "--model-dir")
    assert "model.pth.tar-3 does not fit" in cli(*elsewhere, "own", status=1).err
    torch.save(resnet.state_dict(), "other.pt")
    wrong = cli(*elsewhere, "shared", "--backbone", "other.pt", status=1)
    assert "trained with tiny.safetensors" in wrong.err
    cli(*elsewhere, "shared", "--load-epoch", 3)
    settings = read_results(Path("demo"))["settings"]
    assert (settings["classes"], settings["trained_on"], settings["lam"]) == (10, "EuroSAT", 1)


@pytest.mark.parametrize(
    ("trainer", "more", "cause"),
    [
        ("CoOpCTPT", ["--eval-only"], "Give --model-dir"),
        ("CoOpCTPT", ["--resume", "nowhere"], "no checkpoint to resume"),
        ("CoOpCTPT", ["TRAINER.COOP.CLASS_TOKEN_POSITION", "centre"], "class position"),
        ("CoOpCTPT", ["TRAINER.COOP.N_CTX", 75], "at most 77"),
        ("CoOpCTPT", ["TRAINER.CTPT.LAMBDA", -1], "lambda"),
        ("CoOpCTPT", ["OPTIM.NAME", "lion"], "OPTIM.NAME"),
        ("CoOpCTPT", ["OPTIM.MOMENTUM", -1], "momentum"),
        ("CoOpCTPT", ["--transforms", "cutout"], "transform 'cutout'"),
        ("MaPLeCTPT", ["TRAINER.MAPLE.PROMPT_DEPTH", 4], "from 1 to 3"),
        ("SwapPrompt", ["TEST.FINAL_MODEL", "best_val"], "reads no labels"),
        ("SwapPrompt", ["TRAINER.CTPT.SWAP.VIEWS", 1], "two views"),
    ],
)
def test_a_bad_option_is_refused_before_the_folder_is_made(cli, args, trainer, more, cause):
    assert cause in cli(*args(trainer, "out", *more), status=1).err
    assert not Path("out").exists()


def test_a_run_that_diverges_stops_and_saves_no_nan(cli, args):
    assert "not finite" in cli(*args("CoOpCTPT", "out", "OPTIM.LR", 1e30), status=1).err
    assert Checkpoint.read("out").extras["epoch"] == 1


@pytest.mark.parametrize(
    "trainer", ["CoOpCTPT", "CoCoOpCTPT", "MaPLeCTPT", "PromptAlignCTPT", "SwapPrompt"]
)
def test_each_trainer_has_valid_files(trainer):
    names = [path.stem for path in (CONFIGS / "trainers" / trainer).glob("*.yaml")]
    assert "vit_b16" in names
    for name in names:
        backbone = configure("demo", name, {"TRAINER.NAME": trainer}, "").MODEL.BACKBONE.NAME
        assert backbone == ("RN50" if name.startswith("rn50") else "ViT-B/16")


@pytest.mark.parametrize("trainer", ["CoCoOpCTPT", "SwapPrompt"])
def test_the_callers_default_dtype_changes_no_training(cli, args, trainer):
    def compute():
        out = f"{torch.get_default_dtype()}"
        cli(*args(trainer, out, "OPTIM.MAX_EPOCH", 1))
        return log_probs(out)

    check_under_other_default_dtypes(compute)


def test_an_unreadable_training_image_is_named(cli, args, root):
    (root / "eurosat/2750/c2/train_1.jpg").write_text("no image")
    assert "train_1.jpg" in cli(*args("CoOpCTPT", "out"), status=1).err


def test_the_log_says_when_the_test_images_are_trained_on(cli, args):
    output = cli(*args("CoOpCTPT", "out", "--dataset", "demo", "OPTIM.MAX_EPOCH", 1))
    assert "10 of the 10 test images also served for the training" in output.out


@pytest.mark.cuda
@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-3), ("fp16", 0.02)])
@pytest.mark.parametrize("family", ["CoOp", "CoCoOp", "MaPLe"])
def test_a_step_on_cuda_is_the_cpus(vit, family, precision, error):
    expected = change_after_a_step(new_model(family, vit))
    found = change_after_a_step(new_model(family, vit, precision, "cuda")).cpu()
    assert (found - expected).norm() < error * expected.norm()
