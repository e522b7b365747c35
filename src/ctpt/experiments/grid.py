"""The runs of a sweep: variants x data sets x backbones x seeds, each in its own folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from ctpt.errors import InputError
from ctpt.experiments.setup import CONFIGS, configure, dataset_label, folder_label
from ctpt.model.checkpoint import find_checkpoint
from ctpt.model.loaders.sources import backbone_label, find_backbone

LAMBDA, CHECKPOINT = "TRAINER.CTPT.LAMBDA", "TRAINER.CTPT.CHECKPOINT"

# Options that would make a run something other than its folder's name says, and what to use.
_SET_BY_THE_GRID = {
    "SEED": "--seeds",
    "DATASET.NAME": "--datasets",
    "DATASET.ROOT": "--root",
    "MODEL.BACKBONE.NAME": "--backbones",
    "OUTPUT_DIR": "--output-dir",
    "TRAINER.NAME": "--rows",
    "TEST.NO_TEST": "--dry-run",
    **dict.fromkeys([CHECKPOINT, "MODEL.INIT_WEIGHTS"], "--checkpoint"),
    **dict.fromkeys(["TRAINER.CTPT.METHOD", "TRAINER.CTPT.PROMPT", "RESUME"], "`ctpt run`"),
}
_OF_TRAINING_TOO = (LAMBDA, *(f"TRAINER.CTPT.{key}" for key in ("PREC", "DEVICE", "OVERWRITE")))
_OF_TESTING = ("TRAINER.CTPT.", "DATASET.LIMIT", "TEST.SPLIT")


@dataclass(frozen=True)
class Variant:
    """A trainer with its options: a row of a table, or the training that rows start from."""

    name: str
    trainer: str
    options: dict[str, Any] = field(default_factory=dict)  # these win over the grid's
    start: "Variant | None" = None
    config_suffix: str = ""  # ends the name of the trainer's YAML file


@dataclass(frozen=True)
class Job:
    dataset: str  # as the user named it
    root: str
    config: str
    options: dict[str, Any]
    training: "Job | None" = None  # that must come first
    pattern: str = ""  # of a given checkpoint's path, if there is one for each seed

    @property
    def folder(self) -> Path:
        return Path(self.options["OUTPUT_DIR"])

    def cfg(self, defaults: dict[str, Any] | None = None) -> Any:
        return configure(self.dataset, self.config, (defaults or {}) | self.options, self.root)


@dataclass(frozen=True)
class Grid:
    name: str  # of its folder in `output`
    variants: Sequence[Variant]
    datasets: Sequence[str]
    backbones: Sequence[str] = ("RN50", "ViT-B/16")
    seeds: Sequence[int] = (1, 2, 3)
    metrics: Sequence[str] = ("accuracy", "ece")  # that its table shows
    options: dict[str, Any] = field(default_factory=dict)
    root: str = ""
    output: Path = Path("output")
    train_on: str = "imagenet"
    checkpoints: dict[str, str] = field(default_factory=dict)  # by the training that they replace

    def groups(self) -> list[list[Job]]:
        """Jobs that share a backbone and view features, together. Every name is checked here."""
        for key in self.options.keys() & _SET_BY_THE_GRID.keys():
            raise InputError(f"The sweep sets {key} for each run. Use {_SET_BY_THE_GRID[key]}.")
        distinct = {}  # other inputs under one name stay, and their folder then refuses them
        for dataset, backbone, seed in product(self.datasets, self.backbones, self.seeds):
            jobs = [self._job(variant, dataset, backbone, seed) for variant in self.variants]
            distinct[jobs[0].folder, jobs[0].cfg().DATASET.ROOT, find_backbone(backbone)] = jobs
        return list(distinct.values())

    def _job(self, row: Variant, dataset: str, backbone: str, seed: int) -> Job:
        config, options = self._resolve(row, self.options, dataset, backbone, seed, self.name)
        if row.start is None:
            return Job(dataset, self.root, config, options)
        if given := self.checkpoints.get(row.start.name):
            pattern = given.replace("{backbone}", backbone_label(backbone))
            options[CHECKPOINT] = str(find_checkpoint(pattern.replace("{seed}", str(seed))))
            pattern = pattern if "{seed}" in pattern else ""
            return Job(dataset, self.root, config, options, pattern=pattern)
        training = self._training(row.start, backbone, seed)
        return Job(
            dataset, self.root, config, options | {CHECKPOINT: str(training.folder)}, training
        )

    def _training(self, variant: Variant, backbone: str, seed: int) -> Job:
        given = {
            key: value
            for key, value in self.options.items()
            if key in _OF_TRAINING_TOO or not key.startswith(_OF_TESTING)
        }
        config, options = self._resolve(variant, given, self.train_on, backbone, seed, "training")
        return Job(self.train_on, self.root, config, options | {"TEST.NO_TEST": True})

    def _resolve(
        self,
        variant: Variant,
        given: dict[str, Any],
        dataset: str,
        backbone: str,
        seed: int,
        top: str,
    ) -> tuple[str, dict[str, Any]]:
        """The name of the trainer's YAML file, and the options."""
        if fixed := sorted(given.keys() & variant.options.keys() - {LAMBDA}):
            raise InputError(
                f"The table fixes {fixed[0]} for {variant.name}. Use `ctpt run` to vary it."
            )
        given = {key: value for key, value in given.items() if key not in variant.options}
        label, suffix = backbone_label(backbone), variant.config_suffix
        shipped = CONFIGS / "trainers" / variant.trainer / f"{label}{suffix}.yaml"
        config = (label if shipped.is_file() else "vit_b16") + suffix
        options = given | variant.options
        options |= {"TRAINER.NAME": variant.trainer, "MODEL.BACKBONE.NAME": backbone, "SEED": seed}
        cfg = configure(dataset, config, options, self.root)
        if variant.start and variant.start.name not in self.checkpoints:
            given["ON"] = dataset_label(configure(self.train_on, None, {}, self.root))
        parts = (top, dataset_label(cfg), label, folder_label([variant.name], given), f"seed{seed}")
        return config, options | {"OUTPUT_DIR": str(self.output.joinpath(*parts))}
