"""The paper's tables, as data: which trainers run with which options, on which data sets."""

from ctpt.benchmarks import FINE_GRAINED, SHIFTS
from ctpt.experiments.grid import LAMBDA, Grid, Variant
from ctpt.paper.published import PROMPTS, SWAP_SETS

PROMPT = "TRAINER.CTPT.PROMPT"
_PLAIN = {LAMBDA: 0}


def _three(prompt: str = "photo", start: Variant | None = None) -> list[Variant]:
    """The starting prompt as it is, after TPT, and after C-TPT."""
    suffix = f"-{start.name}" if start else "" if prompt == "photo" else f"-{prompt}"
    options = {} if start else {PROMPT: PROMPTS[prompt]}
    return [
        Variant(f"clip{suffix}", "ZeroShot", options | _PLAIN, start),
        Variant(f"tpt{suffix}", "TPT", options | _PLAIN, start),
        Variant(f"ctpt{suffix}", "CTPT", options, start),
    ]


_AS_RELEASED = {"TRAINER.COOP.N_CTX": 4, "DATALOADER.TRAIN_X.BATCH_SIZE": 32}
_COOP_4 = Variant("coop", "CoOpCTPT", _PLAIN | _AS_RELEASED)
_COCOOP = Variant("cocoop", "CoCoOpCTPT", _PLAIN | {"DATASET.SUBSAMPLE_CLASSES": "base"})
_MAPLE = Variant("maple", "MaPLeCTPT", _PLAIN)

_CLIP, _TPT, _ = _three()
_MAIN = _three() + _three("ensemble")
_ALIGN = [
    _CLIP,
    Variant("promptalign", "PromptAlignCTPT", _PLAIN, _MAPLE),
    Variant("promptalign-ctpt", "PromptAlignCTPT", {}, _MAPLE),
]
_TRAINED = [
    Variant("coop", "CoOpCTPT", {}, Variant("coop16", "CoOpCTPT", _PLAIN)),
    Variant("coop-ctpt", "CoOpCTPT", {}, Variant("coop16-ctpt", "CoOpCTPT")),
]
_SWAP = [
    _CLIP,
    Variant("upl", "SwapPrompt", _PLAIN, config_suffix="_upl"),
    _TPT,
    Variant("swapprompt", "SwapPrompt"),
]

_CONFIDENCES = ("accuracy", "ece", "confidence_right", "confidence_wrong")
_GRIDS = [
    Grid("table1", _MAIN, FINE_GRAINED),
    Grid("table2", _MAIN, SHIFTS),
    Grid("table6", _three("example"), FINE_GRAINED),
    Grid("table7", _three("cool"), FINE_GRAINED),
    Grid("table8", _three(start=_COOP_4) + _three(start=_COCOOP), FINE_GRAINED),
    Grid("table9", _ALIGN, FINE_GRAINED, ["ViT-B/16"]),
    Grid("table10", _ALIGN, SHIFTS, ["ViT-B/16"]),
    Grid("table16", _TRAINED, FINE_GRAINED, ["RN50"], metrics=("accuracy", "atfd", "ece")),
    Grid("swapprompt", _SWAP, SWAP_SETS, metrics=_CONFIDENCES),
]
TABLES = {grid.name: grid for grid in _GRIDS}
