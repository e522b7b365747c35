"""Classify images, and print each one's label and calibrated confidence.

ctpt predict photos/ --classes cat,dog,horse
ctpt predict a.jpg b.png --classes names.txt --top-k 3 --threshold 0.6 --json
"""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctpt.checks import integer, number
from ctpt.cli.arguments import add_classifier_arguments, build_classifier
from ctpt.errors import ImageError, InputError, MissingError
from ctpt.images.listing import by_extension, note_other_files, once_each, scan
from ctpt.names import class_names, reading

if TYPE_CHECKING:
    from ctpt.prediction import Prediction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE_OR_FOLDER")
    parser.add_argument("--classes", required=True, help="a,b,c or a file of names")
    parser.add_argument("--top-k", type=int, default=1, metavar="K", help="classes to show")
    parser.add_argument(
        "--threshold", type=float, default=0.0, help="abstain under this confidence, from 0 to 1"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON array, not a table")
    add_classifier_arguments(parser)


def main(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    top_k, threshold = (
        integer("--top-k", args.top_k, 1),
        number("--threshold", args.threshold, 0, 1),
    )
    places = _distinct(class_names(args.classes))
    classes = list(places)
    paths = once_each([path for name in args.images for path in _images_at(name)])
    answers = zip(paths, build_classifier(classes, args).stream(paths), strict=True)
    rows: list[dict[str, Any]] = []
    try:
        for path, answer in tqdm(answers, total=len(paths), unit="image", leave=False):
            if isinstance(answer, ImageError):
                tqdm.write(str(answer), sys.stderr)
            else:
                rows.append({"path": path, **_describe(answer, places, top_k, threshold)})
    finally:  # an interruption keeps the answers so far
        print(json.dumps(rows, indent=2) if args.json else _table(rows))
    if unreadable := len(paths) - len(rows):
        print(f"ctpt: {unreadable:,} of {len(paths):,} images were unreadable.", file=sys.stderr)
    return 1 if unreadable else 0


def _distinct(names: list[str]) -> dict[str, int]:
    """Each name and its place in `names`. A repeat would split the confidence, so it goes."""
    first: dict[str, int] = {}
    for place, name in enumerate(names):
        first.setdefault(reading(name), place)
    return {names[place]: place for place in first.values()}


def _images_at(name: str) -> list[str]:
    path = Path(name).expanduser()
    if not path.exists():
        raise MissingError(f"No such image or folder: {path}")
    if not path.is_dir():
        return [str(path)]
    contents = scan(path)
    if not contents.entries():
        others = f", only {by_extension(contents.others)}" if contents.others else ""
        raise InputError(f"There are no images in {path}{others}. Give JPEG, PNG or HEIC files.")
    note_other_files(contents.others, path)
    return contents.entries()


def _describe(
    answer: "Prediction", places: dict[str, int], k: int, threshold: float
) -> dict[str, Any]:
    classes, abstained = list(places), answer.confidence < threshold
    best = answer.log_probs.argsort(descending=True, stable=True)[:k]
    ranked = zip(
        (classes[i] for i in best.tolist()), answer.probabilities[best].tolist(), strict=True
    )
    return {
        "label": None if abstained else answer.label,
        "index": None if abstained else places[answer.label],
        "confidence": answer.confidence,
        "abstained": abstained,
        "top": [{"label": name, "index": places[name], "confidence": p} for name, p in ranked],
    }


def _table(rows: list[dict[str, Any]]) -> str:
    from tabulate import tabulate

    from ctpt.tables import printable

    lines = []
    for row in rows:
        cells = [[printable(entry["label"]), f"{entry['confidence']:.1%}"] for entry in row["top"]]
        if row["abstained"]:  # with --top-k, the candidates still follow
            cells = [["(abstained)", cells[0][1]], *(cells if len(cells) > 1 else [])]
        lines += [[printable(row["path"]), *cells[0]], *(["", *more] for more in cells[1:])]
    headers, align = ["image", "label", "confidence"], ["left", "left", "right"]
    return tabulate(lines, headers, disable_numparse=True, colalign=align) if lines else ""
