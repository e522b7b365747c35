"""Run a trainer on a data set, with CoOp's flags and YAML files.

  ctpt run --dataset demo --config-file rn50
  ctpt run --root /datasets --dataset cars --trainer TPT --config-file vit_b16 DATASET.LIMIT 100

Later sources win: the data set's file, the trainer's file, flags, then KEY VALUE pairs.
"""

import argparse
import os
from typing import Any

from ctpt.errors import InputError
from ctpt.methods.imports import import_methods
lazy from ctpt.experiments.downloads import with_data
lazy from ctpt.experiments.setup import build_trainer, configure

AFTER_INTERRUPT = "Run the same command again to go on from here."

_FLAGS: list[tuple[str, str, dict[str, Any]]] = [
    ("--root", "DATASET.ROOT", {"help": "the folder that holds the data sets (default: $DATA)"}),
    ("--trainer", "TRAINER.NAME", {"help": "such as CTPT (the default), TPT or ZeroShot"}),
    ("--backbone", "MODEL.BACKBONE.NAME", {"help": "a name, file or folder (default: ViT-B/16)"}),
    ("--output-dir", "OUTPUT_DIR", {"help": "default: a folder under output/ named for the run"}),
    ("--seed", "SEED", {"type": int, "help": "default: 0"}),
    ("--resume", "RESUME", {"help": "a folder with the checkpoints to go on training from"}),
    ("--head", "MODEL.HEAD.NAME", {"help": "accepted for CoOp's scripts"}),
    ("--transforms", "INPUT.TRANSFORMS", {"nargs": "+", "help": "augmentations for training"}),
    ("--source-domains", "DATASET.SOURCE_DOMAINS", {"nargs": "+", "help": "for Dassl's data sets"}),
    ("--target-domains", "DATASET.TARGET_DOMAINS", {"nargs": "+", "help": "for Dassl's data sets"}),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dataset",
        "--dataset-config-file",
        help="a data set's name (cars), its YAML file, a folder of class folders or a CSV file",
    )
    parser.add_argument("--config-file", help="the trainer's YAML file, or its name (vit_b16)")
    for flag, key, details in _FLAGS:
        parser.add_argument(flag, dest=key, metavar=flag[2:].upper().replace("-", "_"), **details)
    parser.add_argument("--eval-only", action="store_true", help="test without training")
    parser.add_argument("--model-dir", default="", help="a folder with a checkpoint to load")
    parser.add_argument("--load-epoch", type=int, help="the epoch of that checkpoint")
    parser.add_argument("--no-train", action="store_true", help="build the trainer and stop")
    add_option_arguments(parser)


def add_option_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--download", action="store_true", help="get a missing benchmark, unasked")
    parser.add_argument("--overwrite", action="store_true", help="delete the run, and start again")
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="FILE",
        help="a .py file or a module that registers your own methods",
    )
    parser.add_argument("opts", nargs="*", default=[], metavar="KEY VALUE", help="config options")


def option_pairs(args: argparse.Namespace) -> dict[str, Any]:
    words = args.opts
    if len(words) % 2:
        raise InputError(f"Options come as KEY VALUE pairs, got {' '.join(words)!r}.")
    pairs = dict(zip(words[::2], words[1::2], strict=True))
    return pairs | {"TRAINER.CTPT.OVERWRITE": True} if args.overwrite else pairs


def import_modules(args: argparse.Namespace) -> None:
    for name in args.modules:
        import_methods(name)


def main(args: argparse.Namespace) -> None:
    pairs = option_pairs(args)
    flags = {key: value for _, key, _ in _FLAGS if (value := vars(args)[key]) not in (None, "")}

    import_modules(args)

    root = os.environ.get("DATA", "")
    start = args.model_dir + ("" if args.load_epoch is None else f"-{args.load_epoch}")
    cfg = configure(args.dataset, args.config_file, flags | pairs, root, start)
    trainer = with_data(cfg, build_trainer, args.download)
    if args.eval_only or start:
        trainer.load_model(args.model_dir, epoch=args.load_epoch)
    if args.eval_only:
        trainer.test()
    elif not args.no_train:
        trainer.train()
