"""The paper's tables, as data: which trainers run with which options, on which data sets."""

from dataclasses import dataclass, field
from typing import Any

from ctpt.paper.published import FINE_GRAINED, PROMPTS, SHIFTS, SWAP_SETS

LAMBDA, PROMPT = "TRAINER.CTPT.LAMBDA", "TRAINER.CTPT.PROMPT"
_PLAIN = {LAMBDA: 0}


@dataclass(frozen=True)
class Method:
    """A row of a table, or the training of a prompt that rows start from."""

    name: str
    trainer: str
    options: dict[str, Any] = field(default_factory=dict)  # these win over the user's
    start: "Method | None" = None
    variant: str = ""  # ends the name of the trainer's YAML file


@dataclass(frozen=True)
class Table:
    rows: list[Method]
    datasets: tuple[str, ...] = FINE_GRAINED
    backbones: tuple[str, ...] = ("RN50", "ViT-B/16")
    metrics: tuple[str, ...] = ("accuracy", "ece")


def _three(prompt: str = "photo", start: Method | None = None) -> list[Method]:
    """The starting prompt as it is, after TPT, and after C-TPT."""
    suffix = f"-{start.name}" if start else "" if prompt == "photo" else f"-{prompt}"
    options = {} if start else {PROMPT: PROMPTS[prompt]}
    return [
        Method(f"clip{suffix}", "ZeroShot", options | _PLAIN, start),
        Method(f"tpt{suffix}", "TPT", options | _PLAIN, start),
        Method(f"ctpt{suffix}", "CTPT", options, start),
    ]


_AS_RELEASED = {"TRAINER.COOP.N_CTX": 4, "DATALOADER.TRAIN_X.BATCH_SIZE": 32}
_COOP_4 = Method("coop", "CoOpCTPT", _PLAIN | _AS_RELEASED)
_COCOOP = Method("cocoop", "CoCoOpCTPT", _PLAIN | {"DATASET.SUBSAMPLE_CLASSES": "base"})
_MAPLE = Method("maple", "MaPLeCTPT", _PLAIN)

_CLIP, _TPT, _ = _three()
_MAIN = _three() + _three("ensemble")
_ALIGN = [
    _CLIP,
    Method("promptalign", "PromptAlignCTPT", _PLAIN, _MAPLE),
    Method("promptalign-ctpt", "PromptAlignCTPT", {}, _MAPLE),
]
_TRAINED = [
    Method("coop", "CoOpCTPT", {}, Method("coop16", "CoOpCTPT", _PLAIN)),
    Method("coop-ctpt", "CoOpCTPT", {}, Method("coop16-ctpt", "CoOpCTPT")),
]
_SWAP = [
    _CLIP,
    Method("upl", "SwapPrompt", _PLAIN, variant="_upl"),
    _TPT,
    Method("swapprompt", "SwapPrompt"),
]

TABLES = {
    "table1": Table(_MAIN),
    "table2": Table(_MAIN, SHIFTS),
    "table6": Table(_three("example")),
    "table7": Table(_three("cool")),
    "table8": Table(_three(start=_COOP_4) + _three(start=_COCOOP)),
    "table9": Table(_ALIGN, backbones=("ViT-B/16",)),
    "table10": Table(_ALIGN, SHIFTS, ("ViT-B/16",)),
    "table16": Table(_TRAINED, backbones=("RN50",), metrics=("accuracy", "atfd", "ece")),
    "swapprompt": Table(
        _SWAP, SWAP_SETS, metrics=("accuracy", "ece", "confidence_right", "confidence_wrong")
    ),
}
