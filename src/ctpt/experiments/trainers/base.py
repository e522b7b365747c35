"""What every trainer shares: Dassl's life cycle around a resumable evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ctpt import ranks
from ctpt.calibration.scores import Scores, result_block
from ctpt.errors import report_unreadable
from ctpt.experiments.data import Data
from ctpt.experiments.evaluation import Answerer, claimed, evaluate, is_finished
from ctpt.experiments.finished import Fitted, seen_notes
from ctpt.experiments.folder import RunFolder
from ctpt.experiments.hosts.choice import ENGINE, TrainerX
from ctpt.experiments.identity import Settings, image_hash, with_hashed_descriptions
from ctpt.experiments.options import extend_cfg
from ctpt.images.encoder import readable_part
from ctpt.model.backbone import Backbone
from ctpt.model.hardware import Hardware
from ctpt.model.learned import LearnedPrompt
from ctpt.model.loaders import DEFAULT_BACKBONE, load_backbone
from ctpt.split import Split


class Trainer(TrainerX):
    """Subclasses supply `build_model`, `load_model`, `answerer` and `method_settings`.

    Dassl's loaders and transforms are not used, so `INPUT` and the test batch size cannot change
    an answer: the backbone decides the resolution and the normalisation.
    """

    applies_our_options = True  # unlike a fork's own trainers
    learned: LearnedPrompt | None = None  # the prompt to test, or to start from

    def __init__(self, cfg: Any, backbone: Backbone | None = None) -> None:
        """`backbone` is the configured one, if the caller has loaded it already."""
        cfg = cfg.clone()
        extend_cfg(cfg)  # for forks whose config does not start from Dassl's defaults
        self.options = cfg.TRAINER.CTPT
        self.hardware = configured_hardware(cfg)
        self.folder = RunFolder(Path(cfg.OUTPUT_DIR).expanduser())
        self.seed = max(0, cfg.SEED)
        self._backbone, self._overwrite = backbone, bool(self.options.OVERWRITE)
        self.unreadable: list[str] = []
        super().__init__(cfg)
        self.device = self.hardware.device

    @cached_property
    def backbone(self) -> Backbone:
        name = self._backbone or self.cfg.MODEL.BACKBONE.NAME or DEFAULT_BACKBONE
        return load_backbone(name, self.hardware.device, self.hardware.precision)

    def check_cfg(self, cfg: Any) -> None:
        """Each value is checked where it is first used, which is before any long work."""

    def build_data_loader(self) -> None:
        self.data = Data(self.cfg)
        self.data.check_outside(self.folder.path)
        self.test_split = self.data.split(self.cfg.TEST.SPLIT, limited=True)
        self.classnames = self.test_split.classes
        self.num_classes = len(self.classnames)
        self.lab2cname = dict(enumerate(self.classnames))

    def answerer(self) -> Answerer:
        raise NotImplementedError

    def method_settings(self) -> Settings:
        """All that decides the answers, besides the data and the backbone."""
        raise NotImplementedError

    def notes_for_reports(self) -> dict[str, Any]:
        """More entries for `results.json`, which are no part of the run's identity."""
        return {}

    def fitted_on(self) -> Fitted:
        extras = self.learned.checkpoint.extras if self.learned else {}
        trained_on = extras.get("settings", {}).get("train_hash")
        if (
            "fitted_on" not in extras
            and trained_on == self.data.describe(self.test_split)["images_hash"]
        ):
            # The first release recorded only a hash of the list of training images.
            return {"training": [image_hash(path) for path, _ in self.test_split.samples]}
        return extras.get("fitted_on", {})

    def set_up_training(self) -> None:
        """Check the options of training and make the model, if there is anything to train."""

    def train(self) -> None:
        """There is nothing to train, so test."""
        if not self.cfg.TEST.NO_TEST:
            self.test()

    def test(self, split: str | None = None) -> float:
        """Evaluate into the output folder, going on where it stopped. Returns the accuracy."""
        which = split or self.cfg.TEST.SPLIT
        data = self.test_split if which == self.cfg.TEST.SPLIT else self.data.split(which, True)
        with self.running(data, which) as settings:
            return self.evaluate(data, settings)["accuracy"]

    def tpt(self) -> dict[str, list[float]]:
        """What PromptAlign's `train.py` calls in place of `train`."""
        return {self.data.name: [self.test()]}

    def identity(self, split: Split, which: str) -> Settings:
        return {
            "trainer": type(self).__name__,
            "split": which,
            **self.data.describe(split),
            "backbone": self.backbone.name,
            "weights": self.backbone.fingerprint,
            **with_hashed_descriptions(self.method_settings()),
            "precision": self.hardware.precision,
        }

    def is_finished(self) -> bool:
        """Whether the output folder holds this very run, whole. Another run there is an error."""
        split, settings = self.test_split, self.identity(self.test_split, self.cfg.TEST.SPLIT)
        return not self._overwrite and ranks.on_first(
            lambda: is_finished(self.folder, settings, split)
        )

    @contextmanager
    def running(self, split: Split, which: str, trains: bool = False) -> Iterator[Settings]:
        """Claim the output folder, log the settings, and yield them."""
        settings, overwrite = self.identity(split, which), self._overwrite
        with claimed(self.folder, settings, split.classes, overwrite, with_checkpoints=trains):
            self._overwrite = False
            rows = {**self._environment(), **settings, "output": self.folder.path}
            rows["classes"] = f"{len(split.classes):,}: {str(split.classes[:4])[1:-1]} ..."
            self.log(tabulate(rows.items(), disable_numparse=True, missingval="-"))
            whole = settings["limit"] is None and settings["subsample_classes"] == "all"
            official = self.data.official_size
            if whole and which == "test" and official not in (None, len(split.samples)):
                self.log(f"Note: the official test split has {official:,} images.")
            yield settings

    def evaluate(self, split: Split, settings: Settings) -> dict[str, Any]:
        """Call inside `running`."""
        self.log(f"Finish training\nEvaluate on the *{settings['split']}* set")
        details, strict = {"settings": settings, **self._environment()}, self.data.is_benchmark
        details |= self.notes_for_reports()
        results, scores = evaluate(
            self.folder, split, self.answerer(), details, self.fitted_on(), strict
        )
        self.log("\n".join([result_block(results), *seen_notes(results)]))
        if self.cfg.TEST.PER_CLASS_RESULT:
            self.log(_per_class_block(scores, split.classes))
        self.unreadable += results["unreadable"]
        report_unreadable(self.unreadable, self.log)
        return results

    def readable(self, split: Split) -> Split:
        """`split` without the user's unreadable images. In a benchmark, those stop the run."""
        if self.data.is_benchmark:
            return split
        kept, errors = readable_part(split, self.backbone)
        self.unreadable += map(str, errors)
        return kept

    def log(self, text: str) -> None:
        if ranks.rank() == 0:
            self.folder.log(text)

    def _environment(self) -> dict[str, str]:
        versions = {name: metadata.version(name) for name in ("ctpt", "torch")}
        return {**versions, "engine": ENGINE, "device": str(self.hardware.device)}


def configured_hardware(cfg: Any) -> Hardware:
    options = cfg.TRAINER.CTPT
    return Hardware.select(options.DEVICE if cfg.USE_CUDA else "cpu", options.PREC)


def _per_class_block(scores: Scores, classes: list[str]) -> str:
    lines = [
        f"* class: {label} ({classes[label]})\ttotal: {total:,}\tcorrect: {hits:,}\t"
        f"acc: {hits / total:.1%}"
        for label, (total, hits) in enumerate(zip(*scores.per_class(), strict=True))
        if total
    ]
    return "\n".join(["=> per-class result", *lines])
