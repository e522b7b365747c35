"""Classify images, and print each one's label and calibrated confidence.

  ctpt predict photos/ --classes cat,dog,horse
  ctpt predict photos/ --classes names.txt --method joint --other --output answers.csv
  ctpt predict new.jpg --classifier pets.ctpt --threshold 0.6 --json

With --output, the same command goes on after an interruption, or after new images arrive.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy from tqdm import tqdm

from ctpt.checks import integer, number
from ctpt.cli.arguments import add_classifier_arguments
from ctpt.cli.inputs import build_classifier, class_places, find_images
from ctpt.errors import ImageError, InputError
lazy from ctpt.answers_file import check_suffix, features_folder, opened
lazy from ctpt.classifier import Classifier
lazy from ctpt.cli.printing import print_json, print_table
lazy from ctpt.prediction import Prediction
lazy from ctpt.progress import progress

AFTER_INTERRUPT = "With --output, the same command goes on from here."

type Row = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", nargs="+", metavar="IMAGE_OR_FOLDER")
    add("--top-k", type=int, default=1, metavar="K", help="classes to show")
    add("--threshold", type=float, default=0.0, help="abstain under this confidence, from 0 to 1")
    add("--json", action="store_true", help="print a JSON array, not a table")
    add("--output", type=Path, metavar="FILE", help="write a .csv or .jsonl file, which resumes")
    add("--overwrite", action="store_true", help="delete that file, and start again")
    add_classifier_arguments(parser)


def main(args: argparse.Namespace) -> int:
    integer("--top-k", args.top_k, 1)
    number("--threshold", args.threshold, 0, 1)
    if args.output and args.json:
        raise InputError("Give --json or --output. An --output that ends in .jsonl is JSON Lines.")
    output = args.output and check_suffix(args.output.expanduser())
    places, paths = class_places(args), find_images(args.images)
    classifier = build_classifier(list(places), args, set_cache=output and features_folder(output))
    run = _Run(classifier, places, args)
    if output:
        run.write(paths, output)
    else:
        run.show(paths)
    if run.unreadable:
        print(
            f"ctpt: {run.unreadable:,} of {len(paths):,} images were unreadable.", file=sys.stderr
        )
    return 1 if run.unreadable else 0


class _Run:
    def __init__(
        self, classifier: Classifier, places: dict[str, int], args: argparse.Namespace
    ) -> None:
        self.classifier, self.args, self.unreadable = classifier, args, 0
        self.names, self.indices = classifier.classes, list(places.values())
        after = self.indices[-1] + 1 if places else 0  # for "other", or a saved classifier's names
        self.indices += range(after, after + len(self.names) - len(places))

    def show(self, paths: list[str]) -> None:
        if self.args.json:
            print_json(self._rows(paths))
        else:
            print_table(self._rows(paths), paths, self.names)

    def write(self, paths: list[str], output: Path) -> None:
        settings = self.classifier.describe() | {"indices": self.indices}
        settings |= {"top_k": self.args.top_k, "threshold": self.args.threshold}
        with opened(output, settings, self.args.overwrite) as file:
            missing, new = file.missing(paths, self.classifier.scope != "image"), 0
            for row in self._rows(missing):
                file.add(row)
                new += 1
            file.bring_up_to_date()
        print(f"{output} holds {len(file):,} answers, of which {new:,} are new.")

    def _rows(self, paths: list[str]) -> Iterator[Row]:
        classifier = self.classifier
        if (
            classifier.scope == "set"
        ):  # no answer comes until all are encoded, which has its own bar
            answers = classifier.answer(classifier.encoder.encode_on_all_ranks(paths, False))
        else:
            answers = classifier.stream(paths)
        pairs = zip(paths, answers, strict=True)
        for path, answer in progress(pairs, total=len(paths)):
            if isinstance(answer, ImageError):
                tqdm.write(str(answer), sys.stderr)
                self.unreadable += 1
            else:
                yield {"path": path, **self._describe(answer)}

    def _describe(self, answer: Prediction) -> Row:
        abstained = answer.confidence < self.args.threshold
        best = answer.log_probs.argsort(descending=True, stable=True)[: self.args.top_k]
        ranked = zip(best.tolist(), answer.probabilities[best].tolist(), strict=True)
        return {
            "label": None if abstained else answer.label,
            "index": None if abstained else self.indices[answer.index],
            "confidence": answer.confidence,
            "abstained": abstained,
            "top": [
                {"label": self.names[i], "index": self.indices[i], "confidence": p}
                for i, p in ranked
            ],
        }
