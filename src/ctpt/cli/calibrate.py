"""Fit the confidence on 20 to 200 labelled images, and save the classifier.

  ctpt calibrate labelled/ --classifier pets.ctpt --accuracy 0.9 --output calibrated.ctpt
  ctpt calibrate labels.csv --method static --output pets.ctpt

LABELLED is a folder of class folders, or a CSV file. Its labels are the classes, unless --classes
or --classifier gives those.
"""

import argparse
from pathlib import Path

from ctpt.checks import number
from ctpt.cli.arguments import add_classifier_arguments, add_saving_arguments, saving_path
from ctpt.cli.inputs import build_classifier, class_places, encode_readable
from ctpt.errors import report_unreadable
from ctpt.names import reading
lazy from ctpt.datasets.folder import read_folder
lazy from ctpt.labels import label_indices
lazy from ctpt.methods.other import OTHER


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labelled", type=Path, metavar="LABELLED")
    add("--class-names", default="", help="names for the ids or folders of LABELLED")
    add("--accuracy", type=float, nargs="+", default=[0.9], help="show a threshold for each (0.9)")
    add_saving_arguments(parser)
    add_classifier_arguments(parser)


def main(args: argparse.Namespace) -> None:
    output, accuracies = saving_path(args), [number("--accuracy", x, 0, 1) for x in args.accuracy]
    split = read_folder(args.labelled.expanduser(), "val", args.class_names)
    if args.classes or args.classifier:
        classes = list(class_places(args))
    else:
        classes = [name for name in split.classes if reading(name) != OTHER]
        args.other = args.other or len(classes) < len(split.classes) or None
    classifier = build_classifier(classes, args)
    labels = label_indices([split.classes[y] for _, y in split.samples], classifier.classes)
    features, kept, errors = encode_readable(classifier, [path for path, _ in split.samples])
    calibrated = classifier.calibrate(features, labels[kept].tolist())
    thresholds = [str(calibrated.threshold(accuracy)) for accuracy in accuracies]
    calibrated.save(output)
    print("\n".join([f"Calibrated on {len(kept):,} images, and saved {output}", *thresholds]))
    report_unreadable(errors, print)
