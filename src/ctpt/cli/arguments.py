"""Arguments that several subcommands share."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctpt.classifier import Classifier

# Each is the argument of `Classifier` by the same name.
_CLASSIFIER: dict[str, dict[str, Any]] = {
    "backbone": {"help": "a name or a weights file (default: ViT-B/16)"},
    "method": {"help": "such as ctpt (the default), tpt or zeroshot"},
    "prompt": {"action": "append", "help": "a prefix, or a template with {}; repeat to ensemble"},
    "checkpoint": {"help": "a CoOp or CoCoOp file or run folder, to start from its prompt"},
    "lam": {"type": float, "help": "weight of the regulariser (default: the method's)"},
    "lr": {"type": float, "help": "learning rate (default: 0.005)"},
    "augmix": {"action": argparse.BooleanOptionalAction, "help": "default: on"},
    "steps": {"type": int, "help": "optimiser steps for each image (default: 1)"},
    "views": {"type": int, "help": "views of each image (default: 64)"},
    "keep": {"type": float, "help": "share of the views that enter the loss (default: 0.1)"},
    "precision": {"help": "fp32, fp16 or bf16 (default: fp16 on CUDA, fp32 on a CPU)"},
    "device": {"help": "cpu, cuda or cuda:N (default: CUDA where there is one)"},
    "seed": {"type": int, "help": "of the random views (default: 0)"},
    "cache": {"action": "store_true", "help": "keep view features on disk, for reruns"},
}


def add_classifier_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model and method")
    for name, details in _CLASSIFIER.items():
        group.add_argument(f"--{name}", **details)


def build_classifier(classes: list[str], args: argparse.Namespace) -> "Classifier":
    from ctpt.classifier import Classifier

    given = {name: value for name in _CLASSIFIER if (value := getattr(args, name)) is not None}
    return Classifier(classes, **given)
