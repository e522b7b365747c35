"""Arguments that several subcommands share."""

import argparse
from ast import literal_eval
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ctpt.errors import InputError
from ctpt.methods.settings import OPTIONS

if TYPE_CHECKING:
    from ctpt.classifier import Classifier

# Each is the argument of `Classifier` by the same name.
MODEL: dict[str, dict[str, Any]] = {
    "backbone": {"default": "ViT-B/16", "help": "a name, a file or a folder (default: ViT-B/16)"},
    "precision": {"default": "auto", "help": "fp32, fp16 or bf16 (default: fp16 on CUDA, or fp32)"},
    "device": {"default": "auto", "help": "cpu, cuda or cuda:N (default: CUDA if there is one)"},
}
_CLASSIFIER: dict[str, dict[str, Any]] = MODEL | {
    "method": {"help": "such as ctpt (the default), joint or zeroshot"},
    "checkpoint": {"help": "a learned prompt's file or run folder; only a --method tunes it"},
    "seed": {"type": int, "help": "of the random views (default: 0)"},
    "cache": {"action": "store_true", "help": "keep view features on disk, for reruns"},
}


def add_flags(parser: Any, flags: dict[str, dict[str, Any]]) -> None:
    for name, details in flags.items():
        parser.add_argument(f"--{name}", **details)


def add_classifier_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser.add_argument_group("model and method"), _CLASSIFIER)
    add = parser.add_argument_group("the method's options, with its own defaults").add_argument
    for name, option in OPTIONS.items():
        if option.kind is bool:
            add(f"--{name}", action=argparse.BooleanOptionalAction, help=option.help)
        else:
            action = "append" if option.kind is str else "store"
            add(f"--{name}", action=action, type=option.kind, help=option.help)
    add("--option", action="append", default=[], metavar="NAME=VALUE", help="one that only it has")


def build_classifier(classes: list[str], args: argparse.Namespace) -> "Classifier":
    from ctpt.classifier import Classifier

    given = {name: x for name in (*_CLASSIFIER, *OPTIONS) if (x := getattr(args, name)) is not None}
    return Classifier(classes, **given | dict(map(_own_option, args.option)))


def _own_option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not value:
        raise InputError(f"--option takes NAME=VALUE, as in alpha=2, got {text!r}.")
    with suppress(SyntaxError, ValueError):
        return name, literal_eval(value)
    return name, value
