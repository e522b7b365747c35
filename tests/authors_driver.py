"""Runs the authors' code in a process of its own: `python authors_driver.py FUNCTION JOB`.

JOB is a file of that function's arguments, and is overwritten with its result. The working folder
is the checkout, and Dassl is importable.
"""

import os
import runpy
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import torch
import torch.nn.functional as F


def mended_warmup():
    """Dassl passes an argument that torch's schedulers no longer take."""
    original = torch.optim.lr_scheduler.LRScheduler.__init__
    return patch.object(
        torch.optim.lr_scheduler.LRScheduler,
        "__init__",
        lambda self, optimiser, last_epoch=-1, *_: original(self, optimiser, last_epoch),
    )


def coop_main(arguments, weights):
    """CoOp's own `train.py`. Returns its trainer."""
    import dassl.engine
    from clip import clip

    built, build = [], dassl.engine.build_trainer
    with (
        patch.object(sys, "argv", ["train.py", *map(str, arguments)]),
        patch.object(clip, "_download", lambda _: weights),
        patch("torch.jit.load", torch.jit._serialization.load, create=True),
        patch("dassl.utils.setup_logger"),
        patch("dassl.utils.collect_env_info"),
        patch("dassl.engine.build_trainer", lambda cfg: built.append(build(cfg)) or built[0]),
    ):
        runpy.run_path("train.py", run_name="__main__")
    return built[0]


def coop(weights, ours, theirs, pixels, labels):
    """Our trainers on Dassl as it is, and then CoOp's. Returns what CoOp's models compute."""
    import ctpt.trainers  # noqa: F401

    for arguments in ours:
        coop_main(arguments, weights)
    results = []
    for arguments in theirs:
        with mended_warmup():
            trainer = coop_main(arguments, weights)
        model = trainer.model.eval()
        tested = torch.cat([model(batch["img"]) for batch in trainer.test_loader])
        results.append({"tested": tested.detach(), **supervised(model, pixels, labels)})
    return results


def supervised(model, pixels, labels):
    logits, parameters = model(pixels), dict(model.prompt_learner.named_parameters())
    loss = F.cross_entropy(logits, labels)
    gradients = dict(zip(parameters, torch.autograd.grad(loss, parameters.values()), strict=True))
    return {"logits": logits.detach(), "loss": loss.detach(), "gradients": gradients}


def optimisers(options):
    """For each list of `OPTIM` options: the rates, and where they take a point in a bowl."""
    from dassl.config import get_cfg_default
    from dassl.optim import build_lr_scheduler, build_optimizer

    results = []
    for pairs in options:
        cfg, point, rates = get_cfg_default(), torch.tensor([1.0, -2.0], requires_grad=True), []
        cfg.merge_from_list(pairs)
        optimiser = build_optimizer([point], cfg.OPTIM)
        with mended_warmup():
            scheduler = build_lr_scheduler(optimiser, cfg.OPTIM)
        for _ in range(cfg.OPTIM.MAX_EPOCH):
            rates.append(optimiser.param_groups[0]["lr"])
            point.grad = point.detach() ** 3
            optimiser.step()
            scheduler.step()
        results.append((rates, point.detach()))
    return results


def promptalign(state, classes, pixels, labels, statistics, cases, ours):
    """The authors' model with random prompts: its checkpoint, and what it computes."""
    for absent in ("dassl.utils.tpt_tools", "fvcore", "fvcore.nn"):
        sys.modules[absent] = MagicMock()
    from clip.model import build_model
    from trainers.prompt_align import CustomCLIP, PromptAlign
    from yacs.config import CfgNode

    node = {"N_CTX": 2, "CTX_INIT": "a photo of a", "PROMPT_DEPTH": 3}
    cfg = CfgNode({"TRAINER": {"PROMPTALIGN": node}, "INPUT": {"SIZE": (32, 32)}})
    torch.manual_seed(0)
    design = {"trainer": "PromptAlign", "maple_length": 2, "vision_depth": 0, "language_depth": 0}
    stock = build_model(state, design)
    model = CustomCLIP(cfg, classes, stock.requires_grad_(False)).eval()
    torch.save({"state_dict": model.state_dict(), "epoch": 2}, ours.with_name("theirs.pth.tar"))
    result = supervised(model, pixels, labels) | {"tuned": []}
    blocks = model.image_encoder.transformer.resblocks
    result["inputs"] = torch.stack([block.visual_feat.detach() for block in blocks])

    trainer = object.__new__(PromptAlign)
    trainer.visual_means, trainer.visual_vars = statistics
    for case in cases:
        losses, optimiser = [], torch.optim.AdamW(model.prompt_learner.parameters(), case["LR"])
        scaler = MagicMock(step=lambda optimiser: optimiser.step())
        scaler.scale = lambda loss, losses=losses: losses.append(loss.item()) or loss
        trainer.test_time_tuning(model, pixels, optimiser, scaler, SimpleNamespace(**case))
        with torch.no_grad():
            result["tuned"].append((losses[0], model(pixels[:1])[0]))
            model.reset()

    unexpected = model.load_state_dict(torch.load(ours)["state_dict"], strict=False)[1]
    return result | {"unexpected": unexpected, "with_ours": model(pixels).detach()}


if __name__ == "__main__":
    sys.path.insert(0, os.getcwd())
    function, job = sys.argv[1:]
    torch.save(globals()[function](**torch.load(job, weights_only=False)), job)
