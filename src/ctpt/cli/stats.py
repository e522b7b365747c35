"""Compute PromptAlign's source statistics, for a MaPLe checkpoint, from any data set.

  ctpt stats --root /datasets --dataset imagenet --model-dir output/maple

They go beside the checkpoint, where the trainer PromptAlignCTPT looks for them.
"""

import argparse
import os
from pathlib import Path

from ctpt.checks import integer
from ctpt.cli.arguments import MODEL, add_flags
lazy from ctpt.experiments.setup import build_trainer, configure
lazy from ctpt.experiments.statistics import compute_statistics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dataset", required=True, help="a name, a YAML file, a folder or a CSV file")
    add("--model-dir", "--checkpoint", required=True, help="a MaPLe run's folder, or a checkpoint")
    add("--load-epoch", type=int, help="the epoch of that checkpoint")
    add("--root", default=os.environ.get("DATA", ""), help="holds the data sets (default: $DATA)")
    add("--split", default="train", help="train (the default), val or test")
    add("--limit", type=int, metavar="N", help="use a sample, spread over the classes")
    add("--seed", type=int, default=0, help="of that sample (default: 0)")
    add_flags(parser, MODEL)
    add("--output", type=Path, help="default: statistics.pt beside the checkpoint")


def main(args: argparse.Namespace) -> None:
    options = {
        "TRAINER.NAME": "PromptAlignCTPT",
        "MODEL.BACKBONE.NAME": args.backbone,
        "TEST.SPLIT": args.split,
        "DATASET.LIMIT": -1 if args.limit is None else integer("--limit", args.limit, 2),
        "SEED": args.seed,
        "TRAINER.CTPT.PREC": args.precision,
        "TRAINER.CTPT.DEVICE": args.device,
    }
    trainer = build_trainer(configure(args.dataset, None, options, args.root))
    trainer.load_model(args.model_dir, args.load_epoch)
    compute_statistics(trainer, args.output and args.output.expanduser())
