"""What every trainer shares: Dassl's life cycle around a resumable evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ctpt import ranks
from ctpt.calibration.scores import Scores, result_block
from ctpt.errors import ImageError
from ctpt.experiments.data import Data
from ctpt.experiments.evaluation import Predictor, claimed, evaluate
from ctpt.experiments.folder import RunFolder
from ctpt.experiments.hosts.choice import ENGINE, TrainerX
from ctpt.experiments.options import extend_cfg
from ctpt.model.hardware import Hardware
from ctpt.split import Split


class Trainer(TrainerX):
    """Subclasses supply `build_model`, `load_model`, `predictor` and `method_settings`.

    Dassl's loaders and transforms are not used, so `INPUT` and the test batch size cannot change
    an answer: the backbone decides the resolution and the normalisation.
    """

    def __init__(self, cfg: Any) -> None:
        cfg = cfg.clone()
        extend_cfg(cfg)  # for forks whose config does not start from Dassl's defaults
        self.options = cfg.TRAINER.CTPT
        self.backbone: str = cfg.MODEL.BACKBONE.NAME or "ViT-B/16"
        self.hardware = Hardware.select(
            self.options.DEVICE if cfg.USE_CUDA else "cpu", self.options.PREC
        )
        self.folder = RunFolder(Path(cfg.OUTPUT_DIR).expanduser())
        super().__init__(cfg)
        self.device = self.hardware.device

    def check_cfg(self, cfg: Any) -> None:
        """Each value is checked where it is first used, which is before any long work."""

    def build_data_loader(self) -> None:
        self.data = Data(self.cfg)
        self.data.check_outside(self.folder.path)
        self.test_split = self.data.split(self.cfg.TEST.SPLIT, limited=True)
        self.classnames = self.test_split.classes
        self.num_classes = len(self.classnames)
        self.lab2cname = dict(enumerate(self.classnames))

    def predictor(self) -> Predictor:
        """A function from image paths to their predictions."""
        raise NotImplementedError

    def method_settings(self) -> dict[str, Any]:
        """All that decides the answers besides the data. It includes `backbone` and `weights`."""
        raise NotImplementedError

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

    @contextmanager
    def running(self, split: Split, which: str) -> Iterator[dict[str, Any]]:
        """Claim the output folder, log the settings, and yield them."""
        settings = {"trainer": type(self).__name__, "split": which, **self.data.describe(split)}
        settings |= {**self.method_settings(), "precision": self.hardware.precision}
        with claimed(self.folder, settings, split.classes):
            rows = {**self._environment(), **settings, "output": self.folder.path}
            rows["classes"] = f"{len(split.classes):,}: {str(split.classes[:4])[1:-1]} ..."
            self.log(tabulate(rows.items(), disable_numparse=True, missingval="-"))
            whole = settings["limit"] is None and settings["subsample_classes"] == "all"
            if (
                whole
                and which == "test"
                and self.data.official_size not in (None, len(split.samples))
            ):
                self.log(f"Note: the official test split has {self.data.official_size:,} images.")
            yield settings

    def evaluate(self, split: Split, settings: dict[str, Any]) -> dict[str, Any]:
        """Call inside `running`."""
        self.log(f"Finish training\nEvaluate on the *{settings['split']}* set")
        details = {"settings": settings, **self._environment()}
        results, scores = evaluate(
            self.folder, split, self.predictor(), details, strict=self.data.is_benchmark
        )
        self.log(result_block(results))
        if self.cfg.TEST.PER_CLASS_RESULT:
            self.log(_per_class_block(scores, split.classes))
        if unreadable := results["unreadable"]:
            self.log("\n".join(unreadable))
            raise ImageError(f"Unreadable images, left out of the results: {len(unreadable):,}.")
        return results

    def log(self, text: str) -> None:
        if ranks.rank() == 0:
            self.folder.log(text)

    def _environment(self) -> dict[str, str]:
        versions = {name: metadata.version(name) for name in ("ctpt", "torch")}
        return {**versions, "engine": ENGINE, "device": str(self.hardware.device)}


def _per_class_block(scores: Scores, classes: list[str]) -> str:
    lines = [
        f"* class: {label} ({classes[label]})\ttotal: {total:,}\tcorrect: {hits:,}\t"
        f"acc: {hits / total:.1%}"
        for label, (total, hits) in enumerate(zip(*scores.per_class(), strict=True))
        if total
    ]
    return "\n".join(["=> per-class result", *lines])
