"""Compute PromptAlign's source statistics, for a MaPLe checkpoint, from any data set.

  ctpt stats --root /datasets --dataset imagenet --model-dir output/maple

They go beside the checkpoint, where the trainer PromptAlignCTPT looks for them.
"""

import argparse
import os
from pathlib import Path

from ctpt.checks import integer
from ctpt.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dataset", required=True, help="a name, a YAML file, a folder or a CSV file")
    add("--model-dir", "--checkpoint", required=True, help="a MaPLe run's folder, or a checkpoint")
    add("--load-epoch", type=int, help="the epoch of that checkpoint")
    add("--root", default=os.environ.get("DATA", ""), help="holds the data sets (default: $DATA)")
    add("--backbone", default="ViT-B/16", help="a name or a file (default: %(default)s)")
    add("--split", default="train", help="train (the default), val or test")
    add("--limit", type=int, metavar="N", help="use a sample, spread over the classes")
    add("--seed", type=int, default=0, help="of that sample (default: 0)")
    add("--precision", default="auto", help="fp32, fp16 or bf16 (default: by device)")
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: CUDA where there is one)")
    add("--output", type=Path, help="default: statistics.pt beside the checkpoint")


def main(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from ctpt import ranks
    from ctpt.experiments.setup import build_trainer, configure
    from ctpt.methods.source_statistics import Statistics, default_path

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
    checkpoint, data = trainer.require_checkpoint(), trainer.data
    output = args.output.expanduser() if args.output else default_path(checkpoint)
    ranks.on_first(lambda: _check_writable(output))

    paths = [sample.path for sample in trainer.test_split.samples][ranks.rank() :: ranks.count()]
    source = {"dataset": data.title, "split": args.split, "checkpoint": checkpoint.digest}
    progress = tqdm(paths, unit="image", disable=ranks.rank() > 0)
    statistics = Statistics.compute(trainer.model, progress, data.is_benchmark, source)
    ranks.on_first(lambda: statistics.write(output))
    if ranks.rank() == 0:
        print(f"Wrote the statistics of {statistics.source['images']:,} images to {output}")


def _check_writable(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file():
        raise InputError(f"{path} exists already. Delete it, or choose another --output.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write the file {path}. Choose another --output.")
