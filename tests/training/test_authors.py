"""Learned prompts against the authors' own code, on tiny random models. It needs CTPT_PEERS."""

import itertools
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from clip.model import CLIP
from torch.testing import assert_close

from ctpt import PromptAlign, load_backbone
from ctpt.cli import main
from ctpt.experiments.config import build_config
from ctpt.experiments.options import from_node
from ctpt.methods.losses import confident_views
from ctpt.model.checkpoint import Checkpoint
from ctpt.model.hardware import Hardware
from ctpt.model.learned import LearnedPrompt
from ctpt.model.weights import save_tensors
from ctpt.training.loop import Objective
from ctpt.training.optim import OPTIMISERS, Optim
from ctpt.training.saving import model_entries
from support import CLASSES, REPO, peer, python, read_results, tiny_clip, write_benchmark
from support_training import log_probs, new_model, normalised, random_batch, train_args

pytestmark = pytest.mark.slow

CPU = Hardware.select("cpu")
BATCH = random_batch(0, size=20)
INPUTS = {"pixels": normalised(BATCH.views[:, 0]), "labels": BATCH.labels}

# CoOp's trainer, its options, and what its checkpoints leave unsaid.
VARIANTS = {
    "end": ("CoOp", [], {}),
    "middle": ("CoOp", ["TRAINER.COOP.N_CTX", 5], {"position": "middle"}),
    "front-specific": ("CoOp", ["TRAINER.COOP.CSC", True], {"position": "front"}),
    "words": ("CoOp", [], {"position": "middle", "words": "a pixelated daguerreotype"}),
    "conditional": ("CoCoOp", ["TRAINER.COCOOP.N_CTX", 3], {}),
}


def authors(checkout, function, folder, **arguments):
    job = folder / "job.pt"
    torch.save(arguments, job)
    env = {"PYTHONPATH": peer("Dassl.pytorch"), "CTPT_ENGINE": "dassl", "CUDA_VISIBLE_DEVICES": ""}
    driver = REPO / "tests" / "authors_driver.py"
    python("-B", driver, function, job, cwd=peer(checkout), **env)
    return torch.load(job, weights_only=False)


def assert_same_training(model, theirs):
    """The logits, the loss and its gradients."""
    loss = Objective(model, lam=0)(model, BATCH.views, BATCH.labels)[0] / len(BATCH.labels)
    features = model.image_features(BATCH.views[:, 0])
    logits = model.logits(features, model.class_features(features))
    assert_close((logits, loss), (theirs["logits"], theirs["loss"]), atol=1e-4, rtol=0)
    loss.backward()
    parameters = dict(model.learner.named_parameters())
    assert parameters.keys() == theirs["gradients"].keys()
    for name, expected in theirs["gradients"].items():
        assert_close(parameters[name].grad, expected, atol=1e-3 * expected.abs().max(), rtol=0)


@pytest.fixture(scope="module")
def coop(tmp_path_factory):
    """Runs of each variant by CoOp's trainers and by ours, from CoOp's `train.py` and YAML."""
    checkout, top = peer("CoOp"), tmp_path_factory.mktemp("coop")
    stock = tiny_clip().half().float()  # CoOp rounds the weights
    torch.save(stock.state_dict(), top / "tiny.pt")
    write_benchmark(top / "root")

    def arguments(name, out, ours, *flags):
        trainer, options, unsaid = VARIANTS[name]
        flags += ("--root", top / "root", "--seed", 1, "--output-dir", top / name / out)
        flags += ("--dataset-config-file", checkout / "configs/datasets/eurosat.yaml")
        flags += ("--config-file", checkout / "configs/trainers/CoOp/vit_b16.yaml")
        flags += (
            ("--trainer", f"{trainer}CTPT", "--backbone", top / "tiny.pt")
            if ours
            else ("--trainer", trainer)
        )
        pairs = {
            "INPUT.SIZE": (32, 32),
            "OPTIM.MAX_EPOCH": 2,
            "DATALOADER.NUM_WORKERS": 0,
            "DATALOADER.TRAIN_X.BATCH_SIZE": 8,
            f"TRAINER.{trainer.upper()}.PREC": "fp32",
            "TRAINER.COOP.CLASS_TOKEN_POSITION": unsaid.get("position", "end"),
            "TRAINER.COOP.CTX_INIT": unsaid.get("words", ""),
        }
        return [*map(str, [*flags, *options, *itertools.chain(*pairs.items())])]

    def loading(name, out):
        return "--eval-only", "--model-dir", top / name / out, "--load-epoch", 2

    ours = [arguments(name, "ours", True) for name in VARIANTS]
    theirs = [arguments(name, "theirs", False) for name in VARIANTS]
    theirs += [arguments(name, "loaded", False, *loading(name, "ours")) for name in VARIANTS]
    results = authors(
        "CoOp", "coop", top, weights=top / "tiny.pt", ours=ours, theirs=theirs, **INPUTS
    )
    keys = itertools.product(["theirs", "loaded"], VARIANTS)
    return top, stock, arguments, dict(zip(keys, results, strict=True))


@pytest.mark.parametrize("name", VARIANTS)
def test_coops_own_checkpoint_gives_its_logits_and_losses(coop, name):
    top, stock, arguments, results = coop
    checkpoint = Checkpoint.read(top / name / "theirs")
    with pytest.raises(pickle.UnpicklingError):  # it holds a live scheduler
        torch.load(checkpoint.path, weights_only=True)
    model = LearnedPrompt.read(checkpoint.path, **VARIANTS[name][2]).bind(
        load_backbone(stock), CLASSES
    )
    assert_same_training(model, results["theirs", name])
    loading = ["--eval-only", "--model-dir", top / name / "theirs"]
    assert main(["run", *arguments(name, "tested", True, *loading)]) == 0
    expected = results["theirs", name]["tested"].log_softmax(-1)
    np.testing.assert_allclose(log_probs(top / name / "tested"), expected, atol=1e-4)


@pytest.mark.parametrize("name", VARIANTS)
def test_coops_eval_only_loads_what_we_train_on_either_host(coop, name):
    top, _, arguments, results = coop
    assert read_results(top / name / "ours")["engine"] == "dassl"
    expected = results["loaded", name]["tested"].log_softmax(-1)
    np.testing.assert_allclose(log_probs(top / name / "ours"), expected, atol=1e-4)
    assert main(["run", *arguments(name, "builtin", True)]) == 0
    np.testing.assert_allclose(log_probs(top / name / "builtin"), expected, atol=1e-4)


def test_optimisers_and_schedules_equal_dassls(tmp_path):
    schedules = [
        ("cosine", (-1,)),
        ("single_step", (-1,)),
        ("single_step", (4,)),
        ("multi_step", (1, 4, 7)),
    ]
    grid = itertools.product(schedules, [-1, 1, 3], ["constant", "linear"], [True, False])
    keys = ["LR_SCHEDULER", "STEPSIZE", "WARMUP_EPOCH", "WARMUP_TYPE", "WARMUP_RECOUNT", "NAME"]
    rows = [(*schedule, *warmup, "sgd") for schedule, *warmup in grid]
    rows += [("cosine", (-1,), 1, "constant", True, name) for name in OPTIMISERS]
    options = [{f"OPTIM.{k}": v for k, v in zip(keys, row, strict=True)} for row in rows]
    options = [{"OPTIM.LR": 0.02, "OPTIM.WEIGHT_DECAY": 0.1} | pairs for pairs in options]
    flat = [list(itertools.chain(*pairs.items())) for pairs in options]
    theirs = authors("Dassl.pytorch", "optimisers", tmp_path, options=flat)
    for pairs, (rates, expected) in zip(options, theirs, strict=True):
        optim, point = from_node(Optim, build_config(pairs).OPTIM), torch.tensor([1.0, -2.0])
        assert [optim.rate(epoch) for epoch in range(10)] == pytest.approx(rates), pairs
        optimiser = optim.optimiser([point])
        for rate in rates:
            optimiser.param_groups[0]["lr"], point.grad = rate, point**3
            optimiser.step()
        assert_close(point, expected)


def test_maple_and_promptalign_equal_the_authors(tmp_path):
    peer("PromptAlign")
    torch.manual_seed(0)
    stock = CLIP(48, 32, 4, 768, 8, 77, 49408, 512, 8, 3).requires_grad_(False)  # widths are fixed
    stock.logit_scale.fill_(math.log(25))
    fresh = new_model("MaPLe", stock)
    save_tensors(tmp_path / "ours.pth.tar", model_entries(fresh))
    moments = [torch.randn(4, 19, 768), torch.rand(4, 19, 768)]
    torch.save(moments[0], tmp_path / "ImgNetpre_vis_means.pt")
    torch.save(moments[1], tmp_path / "ImgNetpre_vis_vars.pt")
    keys = ["LR", "TTA_STEPS", "TPT_THRESHOLD", "DISTR_LOSS_W", "ALIGN_THRESHOLD"]
    keys += ["ALIGN_LAYER_FROM", "ALIGN_LAYER_TO"]
    rows = [
        (5e-4, 1, 0.1, 100, 0.1, 0, 3),
        (0.04, 1, 0.3, 100, 0.3, 0, 3),
        (5e-4, 2, 0.2, 7, 0.4, 1, 5),
    ]
    fixed = {"COCOOP": False, "TPT_LOSS": True, "DISTR_ALIGN": True}
    cases = [dict(zip(keys, row, strict=True)) | fixed for row in rows]
    job = {"state": stock.state_dict(), "classes": CLASSES, "statistics": moments, "cases": cases}
    theirs = authors(
        "PromptAlign", "promptalign", tmp_path, ours=tmp_path / "ours.pth.tar", **job, **INPUTS
    )

    views, learned = BATCH.views[:, 0], LearnedPrompt.read(tmp_path / "theirs.pth.tar")
    model = learned.bind(fresh.backbone, CLASSES)
    assert_same_training(model, theirs)
    files = {"checkpoint": learned, "statistics": tmp_path / "ImgNetpre_vis_means.pt"}
    with CPU.isolated():
        _, inputs = model.with_block_inputs(views, 4)
        assert_close(torch.stack(inputs), theirs["inputs"].transpose(1, 2), atol=1e-4, rtol=0)
        ranked = views[confident_views(theirs["logits"], 1)]
        for (lr, steps, keep, *rest), (loss, logits) in zip(rows, theirs["tuned"], strict=True):
            align = dict(zip(["weight", "keep", "layer_from", "layer_to"], rest, strict=True))
            options = {"lam": 0, "lr": lr, "steps": steps, "keep": keep, "align": align}
            aligner = PromptAlign(CLASSES, fresh.backbone, **files, **options)
            ours = aligner.loss(ranked, int(20 * keep), int(20 * rest[1]), aligner.model)
            assert ours.item() == pytest.approx(loss, abs=1e-4)
            assert_close(aligner.answer(views).log_probs, logits.log_softmax(-1), atol=2e-3, rtol=0)

        assert theirs["unexpected"] == []
        logits = fresh.logits(fresh.image_features(views), fresh.class_features())
        assert_close(logits, theirs["with_ours"], atol=1e-4, rtol=0)


def test_the_other_trainers_answer_alike_on_both_hosts(cli, root, weights):
    env = {"PYTHONPATH": peer("Dassl.pytorch"), "CTPT_ENGINE": "dassl"}
    aligning = ["TRAINER.CTPT.VIEWS", 10, "--model-dir", "builtin/MaPLeCTPT"]
    runs = {"SwapPrompt": [], "MaPLeCTPT": [], "PromptAlignCTPT": aligning}
    for trainer, more in runs.items():
        cli(*train_args(root, weights, trainer, f"builtin/{trainer}", *more))
        arguments = train_args(root, weights, trainer, f"dassl/{trainer}", *more)
        python("-B", "-m", "ctpt", *arguments, **env)
        assert read_results(Path("dassl", trainer))["engine"] == "dassl"
        found, expected = (log_probs(f"{host}/{trainer}") for host in ("dassl", "builtin"))
        np.testing.assert_allclose(found, expected, atol=1e-4)
        if trainer == "MaPLeCTPT":
            data = ["--root", root, "--dataset", "eurosat", "--backbone", weights]
            cli("stats", *data, *aligning[2:])
