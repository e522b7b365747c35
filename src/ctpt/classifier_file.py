"""A classifier as one safetensors file. It runs no code, and it names its backbone."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ctpt.calibration.calibrator import Calibrator
from ctpt.checks import check_format
from ctpt.errors import InputError, MissingError
from ctpt.files import json_digest, write_bytes
from ctpt.methods.registry import resolve
from ctpt.model.backbone import Backbone
from ctpt.model.checkpoint import Checkpoint, tensors_digest
from ctpt.model.learned import LearnedPrompt
from ctpt.model.prompts import Layout
from ctpt.paths import is_file
from ctpt.pipeline import Recipe

FORMAT = 1


class Saved(NamedTuple):
    recipe: Recipe
    backbone: str | None  # `None` for a live module
    weights: str  # its fingerprint


def describe(recipe: Recipe, backbone: Backbone) -> dict[str, Any]:
    """All that decides the answers, as plain data. The tensors are there by their hash."""
    learned, tensors = recipe.learned, _tensors(recipe)
    return {
        "classes": recipe.classes,
        "settings": recipe.settings.describe(),
        "other": recipe.other,
        "weights": backbone.fingerprint,
        "checkpoint": learned and {"layout": asdict(learned.layout), "raw": learned.raw_meta_input},
        "adapted": recipe.state is not None,
        "learned": tensors_digest(tensors) if tensors else None,
    }


def write(path: Path, recipe: Recipe, backbone: Backbone) -> None:
    source = backbone.origin.source
    about = describe(recipe, backbone) | {"backbone": source if isinstance(source, str) else None}
    entries = {"format": FORMAT, "classifier": about, "checksum": json_digest(about)}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, save(_tensors(recipe), {key: json.dumps(x) for key, x in entries.items()}))


def read(path: Path) -> Saved:
    about, tensors = _checked_content(path)
    parts: dict[str, dict[str, Tensor]] = {"prompt": {}, "state": {}, "calibrator": {}}
    for key, tensor in tensors.items():
        part, _, name = key.partition(".")
        parts[part][name] = tensor
    learned = None
    if how := about["checkpoint"]:
        checkpoint = Checkpoint(path, parts["prompt"], {"classes": about["classes"]})
        learned = LearnedPrompt(checkpoint, Layout(**how["layout"]), how["raw"])
    state = parts["state"] if about["adapted"] else None
    calibrator = Calibrator(**parts["calibrator"]) if parts["calibrator"] else None
    settings = resolve(**about["settings"])
    recipe = Recipe(about["classes"], settings, learned, about["other"], state, calibrator)
    return Saved(recipe, about["backbone"], about["weights"])


def _checked_content(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not is_file(path):
        raise MissingError(f"No such classifier: {path}")
    try:
        with safe_open(path, "pt") as file:
            entries, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        version, about, checksum = (
            json.loads(entries[key]) for key in ("format", "classifier", "checksum")
        )
    except KeyError, SafetensorError, ValueError:
        raise InputError(f"{path} is damaged, or is no file from Classifier.save.") from None
    check_format(path, version, FORMAT)
    if checksum != json_digest(about) or (tensors and about["learned"] != tensors_digest(tensors)):
        raise InputError(f"{path} is damaged: its checksum does not match. Copy it again.")
    return about, tensors


def _tensors(recipe: Recipe) -> dict[str, Tensor]:
    parts = {
        "prompt": recipe.learned.checkpoint.tensors if recipe.learned else {},
        "state": recipe.state or {},
        "calibrator": vars(recipe.calibrator) if recipe.calibrator else {},
    }
    named = {f"{part}.{name}": x for part, tensors in parts.items() for name, x in tensors.items()}
    for name, value in named.items():
        if not isinstance(value, Tensor):
            raise InputError(f"Only tensors can be saved, but {name} is a {type(value).__name__}.")
    return {name: x.to("cpu", copy=True).contiguous() for name, x in named.items()}
