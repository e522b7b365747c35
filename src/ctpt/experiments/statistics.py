"""PromptAlign's source statistics, from a configured data set."""

import os
from pathlib import Path
from typing import Any

from ctpt import ranks
from ctpt.errors import InputError, report_unreadable
from ctpt.methods.source_statistics import Statistics, default_path
from ctpt.paths import is_dir, is_file
from ctpt.progress import progress


def compute_statistics(trainer: Any, output: Path | None = None) -> None:
    """Over the trainer's test split, for its MaPLe checkpoint. They go beside that by default."""
    learned, data = trainer.require_learned(), trainer.data
    path = output or default_path(learned.checkpoint)
    ranks.on_first(lambda: _check_writable(path))
    paths = [sample.path for sample in trainer.readable(trainer.test_split).samples]
    source = {"dataset": data.title, "split": trainer.cfg.TEST.SPLIT}
    source["checkpoint"] = learned.checkpoint.digest
    share = progress(ranks.share(paths), leave=True)
    model = learned.bind(trainer.backbone, trainer.classnames)
    statistics = Statistics.compute(model, share, data.is_benchmark, source)
    ranks.on_first(lambda: statistics.write(path))
    if ranks.rank() == 0:
        print(f"Wrote the statistics of {statistics.source['images']:,} images to {path}")
    report_unreadable(trainer.unreadable, print)


def _check_writable(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_file(path):
        raise InputError(f"{path} exists already. Delete it, or choose another --output.")
    if is_dir(path) or not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write the file {path}. Choose another --output.")
