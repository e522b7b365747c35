"""From the names on a command line to a config and a trainer."""

import re
from pathlib import Path
from typing import Any

import ctpt.configs
import ctpt.trainers
from ctpt.checks import choose, spelling
from ctpt.errors import InputError, MissingError
from ctpt.experiments.config import build_config, read_options
from ctpt.experiments.data import find_source, known_source
from ctpt.experiments.hosts.choice import DEFAULTS, TRAINERS
from ctpt.experiments.options import extend_cfg
from ctpt.files import json_digest
from ctpt.model.backbone import Backbone
from ctpt.model.loaders import DEFAULT_BACKBONE
from ctpt.model.loaders.sources import WEIGHTS_SUFFIXES, backbone_label, find_backbone
from ctpt.paths import exists, is_dir, is_file

CONFIGS = Path(ctpt.configs.__file__).parent
_YAML = (".yaml", ".yml")

# Options that are in the output folder's path already, or that change no answer.
_UNNAMED = re.compile(
    r"DATASET\.(ROOT|NAME|TITLE)|TRAINER\.NAME|MODEL\.BACKBONE\.NAME|SEED|RESUME|USE_CUDA|VERBOSE"
    r"|TRAIN\..*|.*\.(NUM_WORKERS|CACHE|DEVICE|PER_CLASS_RESULT|NO_TEST|OVERWRITE)"
)


def configure(
    dataset: str | None, config: str | None, options: dict[str, Any], root: str, start: str = ""
) -> Any:
    """The frozen config. `options` win over the files, and `root` is the default data root.

    `start` names a checkpoint that is given outside the config, for the default folder's name.
    """
    extend_cfg(DEFAULTS)  # a method that was registered since the import may have options
    from_files = {"DATASET.ROOT": root}
    if dataset and _is_own_data(dataset):
        options = options | {"DATASET.NAME": "Folder", "DATASET.ROOT": dataset}
    elif dataset:
        from_files |= read_options(_dataset_file(dataset))
    if config and _names_a_backbone(config, from_files | options):
        found = find_backbone(config)
        name = found.name if found.kind == "catalogue" else config
        config, options = None, {"MODEL.BACKBONE.NAME": name} | options
    given = from_files | options
    config_file = _config_file(config, _trainer_name(given)) if config else None
    merged = from_files | read_options(config_file or _default_config_file(given)) | options
    merged["TRAINER.NAME"] = _trainer_name(merged)
    cfg = build_config(merged)
    if not cfg.DATASET.NAME:
        raise InputError("No data set was given. Try --dataset demo.")
    if "OUTPUT_DIR" in merged:
        return cfg
    named = options | ({"FROM": start} if start else {})
    return build_config(merged | {"OUTPUT_DIR": _output_dir(cfg, config_file, named)})


def build_trainer(cfg: Any, backbone: Backbone | None = None) -> Any:
    trainer = TRAINERS[cfg.TRAINER.NAME]
    return trainer(cfg, backbone) if backbone else trainer(cfg)


def _trainer_name(options: dict[str, Any]) -> str:
    return choose("trainer", options.get("TRAINER.NAME") or "CTPT", TRAINERS)


def _is_own_data(name: str) -> bool:
    """Whether `name` is a folder or a CSV file. `cars` is always the benchmark; `./cars` is not."""
    path = Path(name).expanduser()
    is_name = path.name == name and known_source(name) is not None
    return exists(path) and not is_name and path.suffix.lower() not in _YAML


def _dataset_file(name: str) -> Path:
    path = Path(name).expanduser()
    is_yaml = path.suffix.lower() in _YAML
    if is_yaml and is_file(path):
        return path
    if is_yaml and path.name != name:
        return _as_in_the_checkout(path)
    if path.name != name or (path.suffix and not is_yaml):
        raise MissingError(f"No such file or folder: {path}")
    return CONFIGS / "datasets" / f"{find_source(path.stem).aliases[0]}.yaml"


def _config_file(name: str, trainer: str) -> Path:
    """The file `name`, or the trainer's shipped file by that name or for that backbone."""
    path = Path(name).expanduser()
    if is_file(path):
        return path
    if len(path.parts) > 1 and path.suffix:
        return _as_in_the_checkout(path)
    shipped = _shipped(trainer)
    name = path.stem if path.suffix else name
    return shipped[choose(f"{trainer} config", name.removesuffix("px"), shipped)]


def _names_a_backbone(name: str, options: dict[str, Any]) -> bool:
    """Whether `name` is a backbone for which the trainer ships no file."""
    path, shipped = Path(name).expanduser(), _shipped(_trainer_name(options))
    if path.suffix.lower() in _YAML or spelling(name.removesuffix("px")) in map(spelling, shipped):
        return False
    if is_file(path):
        return path.suffix.lower() in WEIGHTS_SUFFIXES
    try:
        find_backbone(name)
    except InputError:
        if ":" in name:  # no YAML file is named so
            raise
        return False
    return True


def _default_config_file(options: dict[str, Any]) -> Path:
    """The trainer's file for this backbone, so that no method trains with Dassl's defaults."""
    shipped = _shipped(_trainer_name(options))
    label = backbone_label(str(options.get("MODEL.BACKBONE.NAME") or "vit_b16"))
    return shipped.get(label, shipped["vit_b16"])


def _shipped(trainer: str) -> dict[str, Path]:
    """A trainer with no folder of its own uses C-TPT's files, which name only a backbone."""
    own = CONFIGS / "trainers" / trainer
    folder = own if is_dir(own) else own.with_name("CTPT")
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def _as_in_the_checkout(path: Path) -> Path:
    """`configs/...` works from any folder."""
    shipped = CONFIGS.joinpath(*path.parts[1:])
    if path.parts[0] != "configs" or not is_file(shipped):
        raise MissingError(f"No such file: {path}")
    return shipped


def _output_dir(cfg: Any, config_file: Path | None, options: dict[str, Any]) -> str:
    """`output/<data set>/<trainer>/<backbone and options>/seed<n>`."""
    words = [backbone_label(cfg.MODEL.BACKBONE.NAME or DEFAULT_BACKBONE)]
    if config_file and spelling(config_file.stem) != spelling(words[0]):
        words.append(config_file.stem)
    label, seed = folder_label(words, options), f"seed{max(0, cfg.SEED)}"
    return str(Path("output", dataset_label(cfg), cfg.TRAINER.NAME, label, seed))


def dataset_label(cfg: Any) -> str:
    if cfg.DATASET.TITLE:
        return folder_label([cfg.DATASET.TITLE], {}).lstrip(".") or "_"
    source = known_source(cfg.DATASET.NAME)
    dataset = source.aliases[0] if source else cfg.DATASET.NAME
    return Path(cfg.DATASET.ROOT).expanduser().resolve().name if dataset == "folder" else dataset


def folder_label(words: list[str], options: dict[str, Any]) -> str:
    named = sorted(key for key in options if not _UNNAMED.fullmatch(key))
    words = words + [f"{key.rpartition('.')[2].lower()}={options[key]}" for key in named]
    label = re.sub(r"[^\w.,=-]+", "_", ",".join(words))
    return label if len(label) <= 80 else f"{label[:72]}-{json_digest(words)[:7]}"
