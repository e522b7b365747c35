"""From a table and a user's choices to the runs of a sweep, each with its config and folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctpt.errors import InputError
from ctpt.experiments.setup import (
    CONFIGS,
    backbone_label,
    configure,
    dataset_label,
    folder_label,
)
from ctpt.files import json_digest
from ctpt.model.catalogue import find_backbone
from ctpt.model.checkpoint import find_checkpoint
from ctpt.paper.tables import LAMBDA, Method

_OF_TRAINING_TOO = (LAMBDA, "TRAINER.CTPT.PREC", "TRAINER.CTPT.DEVICE")
_OF_TESTING = ("TRAINER.CTPT.", "DATASET.LIMIT", "TEST.SPLIT")


@dataclass(frozen=True)
class Job:
    dataset: str  # as the user named it
    root: str
    config: str
    options: dict[str, Any]
    training: "Job | None" = None  # that must come first
    recipe: str = ""  # names the checkpoint's origin, whatever the seed

    @property
    def folder(self) -> Path:
        return Path(self.options["OUTPUT_DIR"])

    def cfg(self, defaults: dict[str, Any] | None = None) -> Any:
        return configure(self.dataset, self.config, (defaults or {}) | self.options, self.root)


@dataclass(frozen=True)
class Request:
    table: str
    root: str
    output: Path
    options: dict[str, Any]
    train_on: str
    checkpoints: dict[str, str]  # paths, by the name of the training that they replace

    def groups(
        self,
        rows: list[Method],
        datasets: Sequence[str],
        backbones: Sequence[str],
        seeds: list[int],
    ) -> list[list[Job]]:
        """Jobs that share view features, together. Every name and key is checked here."""
        groups = [
            [self._job(row, dataset, backbone, seed) for row in rows]
            for dataset in datasets
            for backbone in backbones
            for seed in seeds
        ]
        distinct = {}  # other inputs under one name stay, and their folder then refuses them
        for jobs in groups:
            cfg = jobs[0].cfg()
            distinct[jobs[0].folder, cfg.DATASET.ROOT, find_backbone(cfg.MODEL.BACKBONE.NAME)] = (
                jobs
            )
        return list(distinct.values())

    def _job(self, row: Method, dataset: str, backbone: str, seed: int) -> Job:
        config, options = self._resolve(row, self.options, dataset, backbone, seed, self.table)
        if row.start is None:
            return Job(dataset, self.root, config, options)
        if given := self.checkpoints.get(row.start.name):
            training, recipe = None, given.replace("{backbone}", backbone_label(backbone))
            checkpoint = find_checkpoint(recipe.replace("{seed}", str(seed)))
            recipe = recipe if "{seed}" in recipe else ""
        else:
            training = self._training(row.start, backbone, seed)
            checkpoint, recipe = (
                training.folder,
                str(training.folder.parent.relative_to(self.output)),
            )
        options["TRAINER.CTPT.CHECKPOINT"] = str(checkpoint)
        return Job(
            dataset, self.root, config, options, training, recipe and json_digest(recipe)[:16]
        )

    def _training(self, method: Method, backbone: str, seed: int) -> Job:
        given = {
            key: value
            for key, value in self.options.items()
            if key in _OF_TRAINING_TOO or not key.startswith(_OF_TESTING)
        }
        config, options = self._resolve(method, given, self.train_on, backbone, seed, "training")
        return Job(self.train_on, self.root, config, options | {"TEST.NO_TEST": True})

    def _resolve(
        self,
        method: Method,
        given: dict[str, Any],
        dataset: str,
        backbone: str,
        seed: int,
        top: str,
    ) -> tuple[str, dict[str, Any]]:
        """The name of the trainer's YAML file, and the options."""
        if fixed := sorted(given.keys() & method.options.keys() - {LAMBDA}):
            raise InputError(
                f"The table fixes {fixed[0]} for {method.name}. Use `ctpt run` to vary it."
            )
        given = {key: value for key, value in given.items() if key not in method.options}
        label = backbone_label(backbone)
        shipped = (
            CONFIGS / "trainers" / method.trainer / f"{label}{method.variant}.yaml"
        ).is_file()
        config = (label if shipped else "vit_b16") + method.variant
        options = given | method.options
        options |= {"TRAINER.NAME": method.trainer, "MODEL.BACKBONE.NAME": backbone, "SEED": seed}
        cfg = configure(dataset, config, options, self.root)
        named = dict(given)
        if method.start and method.start.name not in self.checkpoints:
            named["ON"] = dataset_label(configure(self.train_on, None, {}, self.root))
        parts = (top, dataset_label(cfg), label, folder_label([method.name], named), f"seed{seed}")
        return config, options | {"OUTPUT_DIR": str(self.output.joinpath(*parts))}
