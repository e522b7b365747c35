"""Each everyday feature through Python and through its command, on few images and on many.

python benchmarks/features.py --root /datasets

A cell is seconds, on EuroSAT with RN50. Python's leave out the loading of the backbone. In the last
columns, the smallest set is stored as a phone's photographs.
"""

import argparse
import csv
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

from tabulate import tabulate

import ctpt
from common import python, sample, seconds, write_phone_photograph

_outputs = count()


def features(backbone, classes, paths, labels, scratch):
    """The name, the call and the command's arguments of each."""

    def classifier(method, **options):
        return ctpt.Classifier(classes, backbone, method, **options)

    def output(suffix):
        return ["--output", scratch / f"{next(_outputs)}{suffix}"]

    table, saved = scratch / "labels.csv", scratch / "saved.ctpt"
    with table.open("w", newline="") as file:
        names = [classes[label] for label in labels]
        csv.writer(file).writerows([("path", "label"), *zip(paths, names, strict=True)])
    model = ["--backbone", backbone.name, "--classes", ",".join(classes), "--method"]
    for method in ("zeroshot", "static", "tda", "oga", "transclip", "stata", "joint"):
        command = ["predict", *paths, *model, method, *output(".csv")]
        yield method, lambda x=method: classifier(x).predict(paths), command
    yield (
        "other",
        lambda: classifier("zeroshot", other=True).predict(paths),
        ["predict", *paths, *model, "zeroshot", "--other", *output(".csv")],
    )
    yield (
        "calibrate",
        lambda: classifier("zeroshot").calibrate(paths, labels),
        ["calibrate", table, *model, "zeroshot", *output(".ctpt")],
    )
    yield (
        "adapt and save",
        lambda: classifier("joint").adapt(paths).save(saved),
        ["adapt", *paths, *model, "joint", *output(".ctpt")],
    )
    yield (
        "load and predict",
        lambda: ctpt.load(saved, backbone).predict(paths),
        ["predict", *paths, "--classifier", saved, *output(".csv")],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", required=True, type=Path)
    parser.add_argument("--images", nargs="+", type=int, default=[20, 400])
    args, rows, run = parser.parse_args(), {}, partial(python, "-m", "ctpt")
    cases = [(size, False) for size in args.images] + [(min(args.images), True)]
    for size, by_phone in cases:
        classes, paths, labels = sample(args.root.resolve(), "EuroSAT", size)
        backbone, title = ctpt.load_backbone("RN50"), f"{size} large" if by_phone else size
        with tempfile.TemporaryDirectory() as folder:
            if by_phone:
                paths = [write_phone_photograph(x, f"{folder}/{Path(x).name}") for x in paths]
            for name, call, command in features(backbone, classes, paths, labels, Path(folder)):
                times = {
                    f"Python, {title}": seconds(call),
                    f"command, {title}": seconds(run, *command),
                }
                rows.setdefault(name, {"feature": name}).update(times)
    print(tabulate(rows.values(), "keys", "github", ".1f"))


if __name__ == "__main__":
    main()
