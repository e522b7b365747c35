"""Running a grid: skipping what is finished, and going on past what is missing."""

import gc
import math
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ctpt import ranks
from ctpt.errors import CtptError, OtherRunError, PassedOverError
from ctpt.experiments.data import Data
from ctpt.experiments.downloads import absent_benchmark, advice, with_data
from ctpt.experiments.grid import EACH, Grid, Job
from ctpt.experiments.identity import digest, without_seed
from ctpt.experiments.runs import write_recipes
from ctpt.experiments.setup import build_trainer, configure, dataset_label
from ctpt.experiments.shards import shard_of
from ctpt.experiments.statistics import compute_statistics
from ctpt.experiments.trainers.base import configured_hardware
from ctpt.experiments.variants import CHECKPOINT, NODE
from ctpt.files import json_digest
from ctpt.methods.source_statistics import default_path
from ctpt.model.backbone import Backbone
from ctpt.model.loaders import load_backbone
from ctpt.model.unpickle import load_inert
from ctpt.paths import exists, is_file

OVERWRITE = "TRAINER.CTPT.OVERWRITE"


class Sweep:
    """`Sweep(grid).run()` leaves the outcome in `finished`, `missing` and `failures`."""

    def __init__(
        self,
        grid: Grid,
        download: bool = False,
        scratch_cache: bool = False,
        shard: tuple[int, int] = (1, 1),
    ) -> None:
        """With a `shard` (i, n), it does the ith of n parts."""
        self.groups = [sorted(jobs, key=_fewer_views) for jobs in shard_of(grid.groups(), *shard)]
        self._download, self._scratch_cache, self._shard = download, scratch_cache, shard[0]
        self._trained: dict[Path, bool] = {}
        self._backbones: dict[str, Backbone] = {}
        self.finished: list[Path] = []
        self.skipped = 0
        self.missing: dict[str, str] = {}  # reasons, by data set
        self.failures: dict[str, list[Path]] = defaultdict(list)  # folders, by message

    def run(self) -> Sweep:
        total, numbers = sum(map(len, self.groups)), count(1)
        for jobs in self.groups:
            first = jobs[0]
            if not self._has_data(first, first.cfg().TEST.SPLIT):
                continue
            scratch = first.folder.parents[1] / f".features-{first.folder.name}-{self._shard}"
            cache = {"TRAINER.CTPT.CACHE": str(scratch) if self._scratch_cache else True}
            for job in jobs:
                print(f"[{next(numbers)}/{total}] {job.folder}", flush=True)
                try:
                    if job.training is None or self._train(job.training):
                        self._test(job, job.cfg(cache))
                except (CtptError, OSError) as error:
                    self._fail(job, error)
                gc.collect()  # the kept graphs, before the next run builds its own
            if self._scratch_cache and ranks.rank() == 0:
                shutil.rmtree(scratch, ignore_errors=True)
        self._backbones.clear()
        return self

    def _has_data(self, job: Job, which: str) -> bool:
        cfg = job.cfg()
        title = dataset_label(cfg) + (" to train on" if which == "train" else "")
        if title not in self.missing:
            try:
                with_data(cfg, lambda cfg: Data(cfg).split(which, True), self._download, False)
            except (CtptError, OSError) as error:
                absent = None if self._download else absent_benchmark(cfg)
                self.missing[title] = advice(*absent) if absent else str(error)
                print(f"Passing over {title}: it cannot be read.", flush=True)
        return title not in self.missing

    def _trainer(self, cfg: Any) -> Any:
        if (name := cfg.MODEL.BACKBONE.NAME) not in self._backbones:
            self._backbones.clear()
            hardware = configured_hardware(cfg)
            self._backbones[name] = load_backbone(name, hardware.device, hardware.precision)
        return build_trainer(cfg, self._backbones[name])

    def _train(self, job: Job) -> bool:
        """Whether the job's prompt is ready. A finished training only loads its last epoch."""
        if job.folder not in self._trained:
            self._trained[job.folder] = False
            if self._has_data(job, "train"):
                self._past_unreadable(job, lambda: self._train_unless_same(job))
                self._trained[job.folder] = True
        return self._trained[job.folder]

    def _train_unless_same(self, job: Job) -> None:
        """Other data sets' runs share a trained prompt, so `--overwrite` spares a right one."""
        try:
            self._trainer(replace(job, options=job.options | {OVERWRITE: False}).cfg()).train()
        except OtherRunError:
            if not job.options.get(OVERWRITE):
                raise
            self._trainer(job.cfg()).train()

    def _test(self, job: Job, cfg: Any) -> None:
        trainer = self._trainer(cfg)
        recipes = job.recipes | self._recipes(job, trainer)
        if trainer.learned is None:
            trainer.set_up_training()
        if trainer.is_finished():
            self.skipped += 1
        else:
            self._past_unreadable(job, trainer.test if trainer.learned else trainer.train)
        ranks.on_first(lambda: write_recipes(job.folder, recipes, job.row))
        self.finished.append(job.folder)

    def _recipes(self, job: Job, trainer: Any) -> dict[str, str]:
        """How the files that differ from seed to seed were made. It makes missing statistics."""
        if not (job.training or job.pattern):
            return {}
        checkpoint = trainer.learned.checkpoint
        trained = without_seed(checkpoint.extras.get("settings", {}))
        if job.recipes.get("trained_on") == EACH:
            trained = {k: v for k, v in trained.items() if k not in ("dataset", "trained_on")}
        recipe = digest(trained) if job.training else json_digest(job.pattern)[:16]
        if trainer.cfg.TRAINER.NAME != "PromptAlignCTPT" or trainer.options.ALIGN.STATS:
            return {"checkpoint": recipe}
        path = default_path(checkpoint)
        if job.training and not exists(path):
            cfg = _statistics_config(job.training, trainer.cfg)
            self._past_unreadable(job, lambda: compute_statistics(self._trainer(cfg)))
        source = load_inert(path)["source"] if is_file(path) else {}
        return {"checkpoint": recipe, "statistics": digest(source | {"checkpoint": recipe})}

    def _past_unreadable(self, job: Job, work: Callable[[], object]) -> None:
        try:
            work()
        except PassedOverError as error:
            self._fail(job, error)

    def _fail(self, job: Job, error: Exception) -> None:
        print(f"Failed: {error}", flush=True)
        self.failures[str(error)].append(job.folder)


def _fewer_views(job: Job) -> float:
    """The jobs with the most views go first, so that their cache serves the others."""
    views = job.options.get(f"{NODE}VIEWS")
    return -views if isinstance(views, int) else -math.inf


def _statistics_config(training: Job, cfg: Any) -> Any:
    options = {
        "TRAINER.NAME": "PromptAlignCTPT",
        "TEST.SPLIT": "train",
        "MODEL.BACKBONE.NAME": cfg.MODEL.BACKBONE.NAME,
        "USE_CUDA": cfg.USE_CUDA,
        "TRAINER.CTPT.DEVICE": cfg.TRAINER.CTPT.DEVICE,
        "TRAINER.CTPT.PREC": cfg.TRAINER.CTPT.PREC,
        CHECKPOINT: str(training.folder),
        "DATASET.CLASS_NAMES": training.cfg().DATASET.CLASS_NAMES,
    }
    return configure(training.dataset, None, options, training.root)
