"""Running a sweep's jobs: skipping what is finished, and going on past what is missing."""

import gc
import shutil
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path
from typing import Any

from ctpt import ranks
from ctpt.cli import stats
from ctpt.errors import CtptError
from ctpt.experiments.data import Data
from ctpt.experiments.downloads import absent_benchmark, advice, with_data
from ctpt.experiments.folder import RunFolder
from ctpt.experiments.grid import Job
from ctpt.experiments.runs import read_stamp, write_stamp
from ctpt.experiments.setup import build_trainer, dataset_label, telling
from ctpt.files import file_digest, json_digest
from ctpt.methods.source_statistics import default_path
from ctpt.model.catalogue import find_backbone
from ctpt.model.checkpoint import Checkpoint
from ctpt.model.hardware import Hardware
from ctpt.model.unpickle import load_inert


class Sweeper:
    def __init__(self, download: bool, scratch_cache: bool) -> None:
        self._download, self._scratch_cache = download, scratch_cache
        self._trained: dict[Path, bool] = {}
        self.finished: list[Path] = []
        self.skipped = 0
        self.missing: dict[str, str] = {}  # reasons, by data set
        self.failures: dict[str, list[Path]] = defaultdict(list)  # folders, by message

    def run(self, groups: list[list[Job]]) -> None:
        for place, jobs in enumerate(groups):
            first = jobs[0]
            if (data := self._describe(first, first.cfg().TEST.SPLIT)) is None:
                continue
            scratch = first.folder.parents[1] / f".features-{first.folder.name}"
            cache = {"TRAINER.CTPT.CACHE": str(scratch) if self._scratch_cache else True}
            for number, job in enumerate(jobs, place * len(jobs) + 1):
                print(f"[{number}/{len(groups) * len(jobs)}] {job.folder}", flush=True)
                try:
                    if job.training is None or self._train(job.training):
                        self._test(job, job.cfg(cache), data)
                except (CtptError, OSError) as error:
                    self._fail(job, error)
                gc.collect()  # the model, before the next one loads
            if self._scratch_cache and ranks.rank() == 0:
                shutil.rmtree(scratch, ignore_errors=True)

    def _describe(self, job: Job, which: str) -> dict[str, Any] | None:
        """What identifies the job's data, or `None` if it cannot be read."""

        def read(cfg: Any) -> dict[str, Any]:
            data = Data(cfg)
            split = data.split(which, limited=True)
            files = [file_digest(Path(path)) for path, _ in split.samples if which != "train"]
            return data.describe(split) | {"files": json_digest(files)}

        cfg = job.cfg()
        title = dataset_label(cfg) + " to train on" * (which == "train")
        try:
            return None if title in self.missing else with_data(cfg, read, self._download, False)
        except (CtptError, OSError) as error:
            absent = None if self._download else absent_benchmark(cfg)
            self.missing[title] = advice(*absent) if absent else str(error)
            print(f"Passing over {title}: it cannot be read.", flush=True)
            return None

    def _train(self, job: Job) -> bool:
        """Whether the job's prompt is ready. A finished training only loads its last epoch."""
        if job.folder not in self._trained:
            self._trained[job.folder] = False
            if self._describe(job, "train") is not None:
                build_trainer(job.cfg()).train()
                self._trained[job.folder] = True
        return self._trained[job.folder]

    def _test(self, job: Job, cfg: Any, data: dict[str, Any]) -> None:
        options = cfg.TRAINER.CTPT
        checkpoint = Checkpoint.read(options.CHECKPOINT) if options.CHECKPOINT else None
        hardware = Hardware.select(options.DEVICE if cfg.USE_CUDA else "cpu", options.PREC)
        backbone = find_backbone(cfg.MODEL.BACKBONE.NAME)
        asked = telling(job.options) | {"OUTPUT_DIR": None}
        asked["MODEL"] = file_digest(backbone) if isinstance(backbone, Path) else backbone.name
        asked["TRAINER.CTPT.CHECKPOINT"] = checkpoint and checkpoint.digest
        recipes = {"checkpoint": job.recipe} if job.recipe else {}
        if cfg.TRAINER.NAME == "PromptAlignCTPT" and checkpoint:
            path = Path(options.ALIGN.STATS or default_path(checkpoint)).expanduser()
            if job.training and not options.ALIGN.STATS and not path.exists():
                _compute_statistics(job.training, hardware)
            asked["statistics"] = path.is_file() and file_digest(path)
            if job.recipe and not options.ALIGN.STATS and path.is_file():
                source = load_inert(path)["source"] | {"checkpoint": job.recipe}
                recipes["statistics"] = json_digest(source)[:16]
        request = json_digest([asked, data, hardware.precision])
        if ranks.on_first(lambda: _is_finished(job.folder, request)):
            self.skipped += 1
        else:
            trainer = build_trainer(cfg)
            trainer.test() if checkpoint else trainer.train()
            ranks.on_first(lambda: write_stamp(job.folder, request, recipes))
        self.finished.append(job.folder)

    def _fail(self, job: Job, error: Exception) -> None:
        print(f"Failed: {error}", flush=True)
        self.failures[str(error)].append(job.folder)


def _is_finished(folder: Path, request: str) -> bool:
    return RunFolder(folder).results_path.exists() and read_stamp(folder).get("request") == request


def _compute_statistics(training: Job, hardware: Hardware) -> None:
    flags = {
        "dataset": training.dataset,
        "root": training.root,
        "model-dir": training.folder,
        "backbone": training.options["MODEL.BACKBONE.NAME"],
        "device": hardware.device,
        "precision": hardware.precision,
    }
    parser = ArgumentParser()
    stats.add_arguments(parser)
    stats.main(parser.parse_args([f"--{flag}={value}" for flag, value in flags.items()]))
