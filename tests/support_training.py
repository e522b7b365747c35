"""What the tests of learned prompts share."""

from pathlib import Path

import numpy as np
import torch

import literal
from ctpt import load_backbone
from ctpt.model.maple import Maple, maple_layout
from ctpt.model.prompted import coop
from ctpt.model.prompts import Layout
from ctpt.training.batches import Batch
from support import CLASSES, read_predictions

QUICK = ["OPTIM.MAX_EPOCH", 3, "DATALOADER.TRAIN_X.BATCH_SIZE", 7, "TRAINER.CTPT.DEVICE", "cpu"]


def train_args(root, weights, trainer, out, *more, config="vit_b16"):
    flags = ["--root", root, "--dataset", "eurosat", "--backbone", weights, "--output-dir", out]
    return ["run", *flags, "--trainer", trainer, "--config-file", config, *QUICK, *more]


def log_probs(folder):
    """In the order of the data set."""
    order = np.argsort([record["index"] for record in read_predictions(Path(folder))])
    return np.load(Path(folder, "log_probs.npy"))[order]


def random_batch(seed, size=6, views=1):
    generator = torch.Generator().manual_seed(seed)
    pixels = torch.randint(256, (size, views, 3, 32, 32), generator=generator, dtype=torch.uint8)
    return Batch(0, False, size, pixels, torch.randint(5, (size,), generator=generator))


def normalised(views):
    return literal.normalise.transforms[1](views / 255)


def new_model(family, stock, precision="fp32", device="cpu"):
    torch.manual_seed(0)
    backbone = load_backbone(stock, device, precision)
    if family == "MaPLe":
        return Maple(backbone, CLASSES, maple_layout(2, "a photo of a"), 3)
    return coop(backbone, CLASSES, Layout(4), family == "CoCoOp")
