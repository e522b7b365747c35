"""From the arguments of `predict`, `adapt` and `calibrate` to images and a classifier."""

import argparse
from ast import literal_eval
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy import torch
lazy from torch import Tensor

from ctpt.cli.arguments import RECIPE
from ctpt.errors import ImageError, InputError, MissingError
from ctpt.images.listing import by_extension, note_other_files, once_each, scan
from ctpt.methods.settings import OPTIONS
from ctpt.names import class_names, reading
from ctpt.paths import exists, is_dir
lazy from ctpt.classifier import Classifier, load
lazy from ctpt.classifier_file import read
lazy from ctpt.methods.registry import find_method


def class_places(args: argparse.Namespace) -> dict[str, int]:
    """Each name and its place in `--classes`. A repeat would split the confidence, so it goes."""
    if bool(args.classes) == bool(args.classifier):
        raise InputError("Give either --classes, or a saved --classifier.")
    names, first = class_names(args.classes) if args.classes else [], dict[str, int]()
    for place, name in enumerate(names):
        first.setdefault(reading(name), place)
    return {names[place]: place for place in first.values()}


def build_classifier(
    classes: list[str], args: argparse.Namespace, set_cache: Path | None = None
) -> Classifier:
    """`set_cache` keeps the features of a stream or set method, unless there is a `--cache`."""
    given = {name: x for name in (*RECIPE, *OPTIONS) if (x := getattr(args, name)) is not None}
    given |= dict(map(_own_option, args.option))
    saved = args.classifier and read(args.classifier.expanduser()).recipe
    if saved and given:
        raise InputError(
            f"{args.classifier} has its own settings. Leave out --{next(iter(given))}."
        )
    method = saved.settings.method if saved and saved.state is None else args.method
    together = method and find_method(method)[1].scope != "image"
    model = {"precision": args.precision, "device": args.device}
    model["cache"] = args.cache or (set_cache if together and set_cache else False)
    model |= {"backbone": args.backbone} if args.backbone else {}
    return load(args.classifier, **model) if saved else Classifier(classes, **model | given)


def find_images(names: list[str]) -> list[str]:
    return once_each([path for name in names for path in _images_at(name)])


def encode_readable(
    classifier: Classifier, paths: list[str]
) -> tuple[Tensor, list[int], list[str]]:
    """The view features of the images that can be read, their places, and the others' errors."""
    encoded = classifier.encoder.encode_on_all_ranks(paths, as_stored=False)
    kept = [place for place, x in enumerate(encoded) if not isinstance(x, ImageError)]
    errors = [str(x) for x in encoded if isinstance(x, ImageError)]
    if not kept:
        raise ImageError(f"None of the {len(paths):,} images is readable. {errors[0]}")
    return torch.stack([encoded[place] for place in kept]), kept, errors


def _images_at(name: str) -> list[str]:
    path = Path(name).expanduser()
    if not exists(path):
        raise MissingError(f"No such image or folder: {path}")
    if not is_dir(path):
        return [str(path)]
    contents = scan(path)
    if not contents.entries():
        others = f", only {by_extension(contents.others)}" if contents.others else ""
        raise InputError(f"There are no images in {path}{others}. Give JPEG, PNG or HEIC files.")
    note_other_files(contents.others, path)
    return contents.entries()


def _own_option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not value:
        raise InputError(f"--option takes NAME=VALUE, as in alpha=2, got {text!r}.")
    with suppress(SyntaxError, ValueError):
        return name, literal_eval(value)
    return name, value
