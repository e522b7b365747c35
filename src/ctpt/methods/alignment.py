"""PromptAlign's options. Reports read them without loading its model."""

from dataclasses import dataclass
from typing import Any

from ctpt.benchmarks import IMAGENETS
from ctpt.checks import integer, number
from ctpt.methods.registry import resolve
from ctpt.methods.settings import Settings

_FAST_SETS = ("Caltech101", "StanfordCars", "DescribableTextures", "UCF101", *IMAGENETS)


@dataclass(frozen=True)
class Align:
    """Fields of `TRAINER.CTPT.ALIGN`, in lower case."""

    weight: float = 100.0
    keep: float = 0.1
    layer_from: int = 0
    layer_to: int = 3

    def check(self, blocks: int) -> None:
        number("ALIGN.WEIGHT", self.weight, 0)
        number("ALIGN.KEEP", self.keep, 0, 1)
        first = integer("ALIGN.LAYER_FROM", self.layer_from, 0, blocks - 1)
        integer("ALIGN.LAYER_TO", self.layer_to, first + 2, blocks + 1)


def tuning_settings(dataset: str = "", **given: Any) -> Settings:
    """With the paper's rate. An unknown data set gets that of most fine-grained ones."""
    published: dict[str, Any] = {"lr": 0.04 if dataset in _FAST_SETS else 5e-4, "augmix": False}
    return resolve("ctpt", dataset, **published | {k: v for k, v in given.items() if v is not None})
