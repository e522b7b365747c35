"""Learn from unlabelled images once, and save a classifier that answers new ones singly.

ctpt adapt photos/ --classes cat,dog,horse --other --output pets.ctpt
ctpt predict new/ --classifier pets.ctpt
"""

import argparse

from ctpt.cli.arguments import add_classifier_arguments, add_saving_arguments, saving_path
from ctpt.cli.inputs import build_classifier, class_places, encode_readable, find_images
from ctpt.errors import report_unreadable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE_OR_FOLDER")
    add_saving_arguments(parser)
    add_classifier_arguments(parser, method="joint")


def main(args: argparse.Namespace) -> None:
    output, places, paths = saving_path(args), class_places(args), find_images(args.images)
    args.method = args.method or (None if args.classifier else "joint")
    classifier = build_classifier(list(places), args)
    features, _, errors = encode_readable(classifier, paths)
    classifier.adapt(features).save(output)
    print(f"Adapted to {len(features):,} images, and saved {output}")
    report_unreadable(errors, print)
