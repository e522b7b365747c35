"""Arguments that several subcommands share."""

import argparse
from pathlib import Path
from typing import Any

from ctpt.errors import InputError
from ctpt.methods.settings import OPTIONS
from ctpt.paths import exists, is_dir

# Each is the argument of `Classifier` by the same name.
MODEL: dict[str, dict[str, Any]] = {
    "backbone": {"default": "ViT-B/16", "help": "a name, a file or a folder (default: ViT-B/16)"},
    "precision": {"default": "auto", "help": "fp32, mixed, fp16 or bf16 (fp16 on CUDA, else fp32)"},
    "device": {"default": "auto", "help": "cpu, cuda or cuda:N (default: CUDA if there is one)"},
}
RECIPE: dict[str, dict[str, Any]] = {
    "other": {"action": "store_const", "const": True, "help": "add a class for none of these"},
    "method": {"help": "such as ctpt, joint, static or zeroshot"},
    "checkpoint": {"help": "a learned prompt's file or run folder; only a --method tunes it"},
    "seed": {"type": int, "help": "of the random views (default: 0)"},
}


def add_flags(parser: Any, flags: dict[str, dict[str, Any]]) -> None:
    for name, details in flags.items():
        parser.add_argument(f"--{name}", **details)


def add_classifier_arguments(parser: argparse.ArgumentParser, method: str = "ctpt") -> None:
    group = parser.add_argument_group(f"the classifier (default: {method} on ViT-B/16)")
    group.add_argument("--classes", help="a,b,c or a file of names")
    group.add_argument("--classifier", type=Path, metavar="FILE", help="one that was saved")
    add_flags(group, MODEL | RECIPE)
    group.add_argument("--cache", action="store_true", help="keep view features on disk")
    parser.set_defaults(backbone=None)  # a saved classifier names its own
    add = parser.add_argument_group("the method's options, with its own defaults").add_argument
    for name, option in OPTIONS.items():
        if option.kind is bool:
            add(f"--{name}", action=argparse.BooleanOptionalAction, help=option.help)
        else:
            action = "append" if option.kind is str else "store"
            add(f"--{name}", action=action, type=option.kind, help=option.help)
    add("--option", action="append", default=[], metavar="NAME=VALUE", help="one that only it has")


def add_saving_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="to save it as")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")


def saving_path(args: argparse.Namespace) -> Path:
    path = args.output.expanduser()
    if is_dir(path) or (exists(path) and not args.overwrite):
        raise InputError(f"{path} exists already. Choose another --output, or give --overwrite.")
    return path
