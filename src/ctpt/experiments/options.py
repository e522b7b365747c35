"""The options that ctpt adds to Dassl's. `docs/options.md` and `methods.md` describe them."""

from typing import Any

from yacs.config import CfgNode

# A default of None stands for the method's own. It also makes yacs accept `LAMBDA 20` for 20.0.
OPTIONS: dict[str, Any] = {
    "DATASET": {"LIMIT": -1, "CLASS_NAMES": "", "SUBSAMPLE_CLASSES": "all"},
    "TRAINER": {
        "CTPT": {
            "METHOD": "",
            "PROMPT": None,
            "CHECKPOINT": "",
            "META_INPUT": "unit",
            "LAMBDA": None,
            "LR": None,
            "AUGMIX": None,
            "STEPS": None,
            "VIEWS": None,
            "KEEP": None,
            "PREC": "auto",
            "DEVICE": "auto",
            "CACHE": None,
            "ALIGN": {"STATS": ""} | dict.fromkeys(["WEIGHT", "KEEP", "LAYER_FROM", "LAYER_TO"]),
            "SWAP": dict.fromkeys(
                ["TOP_K", "VIEWS", "SWAP_WEIGHT", "PSEUDO_WEIGHT", "DECAY", "ONLINE_BATCH"]
            ),
        },
        # CoOp's and MaPLe's nodes, so that their YAML files load. A fork replaces them.
        "COOP": {
            "N_CTX": 16,
            "CSC": False,
            "CTX_INIT": "",
            "PREC": "fp16",
            "CLASS_TOKEN_POSITION": "end",
        },
        "COCOOP": {"N_CTX": 16, "CTX_INIT": "", "PREC": "fp16"},
        "MAPLE": {"N_CTX": 2, "CTX_INIT": "a photo of a", "PREC": "fp16", "PROMPT_DEPTH": 9},
    },
}


def extend_cfg(cfg: CfgNode) -> None:
    """Add ctpt's options to `cfg`. Keys that are there already keep their values."""
    _add_missing(cfg, OPTIONS)


def _add_missing(node: CfgNode, options: dict[str, Any]) -> None:
    for key, value in options.items():
        if isinstance(value, dict):
            _add_missing(node.setdefault(key, CfgNode()), value)
        else:
            node.setdefault(key, value)
