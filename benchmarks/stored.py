"""Data sets as stored centre-crop features, on which a one-view method is scored in seconds.

A file holds `features` [N, D] and `labels` [N], with `backbone` and `classes` (JSON) as metadata.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file

import ctpt

backbone_named = cache(lambda name: ctpt.load_backbone(name, precision="fp32"))


class Stored(NamedTuple):
    name: str
    backbone: str
    classes: list[str]
    features: torch.Tensor  # [N, 1, D]
    labels: torch.Tensor

    def classifier(self, method="zeroshot", classes=None, **options):
        return ctpt.Classifier(
            classes or self.classes, backbone_named(self.backbone), method, **options
        )


def read_all(folder):
    for path in sorted(Path(folder).glob("*.safetensors")):
        with safe_open(path, "pt") as file:
            about, tensors = file.metadata(), load_file(path)
        features, classes = tensors["features"].float()[:, None], json.loads(about["classes"])
        name = path.stem.partition("_")[0]
        yield Stored(name, about["backbone"], classes, features, tensors["labels"].long())


def accuracy_and_ece(log_probs, labels):
    """In percent."""
    confidence, answers = log_probs.exp().max(1)
    correct = answers == labels
    return torch.tensor([100 * correct.float().mean(), 100 * ctpt.ece(confidence, correct)])


def shuffled(count, seed):
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))
