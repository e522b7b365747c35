"""TPS (Sui et al., 2025): TPT's step on a shift of each class feature, with no text pass."""

import torch
import torch.nn.functional as F

from ctpt import Method, Tunable
from ctpt.benchmarks import IMAGENETS


def class_shifts(prompt: Tunable) -> Tunable:
    classes = prompt.class_features(prompt.start)  # [1, C, D]
    return Tunable(torch.zeros_like(classes), lambda shifts: F.normalize(classes + shifts, dim=-1))


TPS = Method(tunable=class_shifts, by_dataset={name: {"augmix": False} for name in IMAGENETS})
