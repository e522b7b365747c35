"""A fork's own trainers: the options of ours that they ignore, and their answers as a run."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ctpt.errors import CtptError
from ctpt.experiments.folder import RunFolder
from ctpt.experiments.options import added_options
from ctpt.mappings import flattened
from ctpt.notes import note
lazy from ctpt.experiments.external import save_run  # it imports the data sets, which import us

# Keys that a run records under names of its own, or that change no answer.
_NO_OPTIONS = re.compile(
    r"OUTPUT_DIR|RESUME|SEED|USE_CUDA|VERBOSE|TRAINER\.NAME|MODEL\.BACKBONE\.NAME|.*\.NUM_WORKERS"
    r"|DATASET\.(?!NUM_SHOTS|.*_DOMAINS).*|TRAIN\..*|TEST\.(?!FINAL_MODEL).*|DATALOADER\.TEST\..*"
)


def note_ignored_options(cfg: Any, trainer: str) -> None:
    """It is no error, because the fork's code may read them, as `docs/forks.md` shows."""
    added, given = added_options(), flattened(cfg)
    ours = flattened({"DATASET": added["DATASET"], "TRAINER.CTPT": added["TRAINER"]["CTPT"]})
    del ours["DATASET.SUBSAMPLE_CLASSES"]  # which is CoOp's
    if changed := [key for key, default in ours.items() if given.get(key, default) != default]:
        note(
            f"{trainer} is not a trainer of ctpt's, so it ignores {' and '.join(changed)} unless "
            "your code reads it. For a trainer that does, give --trainer ZeroShot, TPT or CTPT."
        )


def save_test(cfg: Any, dataset: Any, log_probs: np.ndarray, labels: list[int]) -> None:
    """Leave a run in the output folder, unless these are the answers of a validation."""
    splits = {name: getattr(dataset, name, None) or [] for name in ("test", "val")}
    matching = [name for name, items in splits.items() if [x.label for x in items] == labels]
    split = "val" if cfg.TEST.SPLIT == "val" and splits["val"] else "test"
    if matching and split not in matching:
        return
    folder, given = RunFolder(Path(cfg.OUTPUT_DIR).expanduser()), flattened(cfg)
    names = {"method": cfg.TRAINER.NAME, "dataset": cfg.DATASET.NAME, "split": split}
    names |= {"backbone": cfg.MODEL.BACKBONE.NAME, "seed": max(0, cfg.SEED)}
    names |= {"subset": given.get("DATASET.SUBSAMPLE_CLASSES", "all")}
    names["options"] = {
        k: v for k, v in given.items() if not (v is None or _NO_OPTIONS.fullmatch(k))
    }
    names["images"] = [item.impath for item in splits[split]] if matching else None
    try:
        save_run(folder.path, log_probs, labels, **names, overwrite=folder.is_external())
    except (CtptError, OSError) as error:  # the fork's own results must not be lost to this
        note(f"These answers were not saved for `ctpt report`. {error}")
