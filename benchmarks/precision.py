"""C-TPT in mixed precision beside fp32, and a phone's photograph beside a small one.

python benchmarks/precision.py --root /datasets
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import torch
from ctpt.datasets import DEMO
from PIL import Image
from tabulate import tabulate

from common import sample, seconds, write_phone_photograph
from ctpt import Classifier, load_backbone


def distance(answers, others):
    """The mean total variation: the share of an image's probability that has moved."""
    return (torch.stack(answers) - torch.stack(others)).abs().sum(1).mean().item() / 2


def mixed_precision(backbones, dataset, classes, paths):
    """The precisions take turns at each image, so that a busy spell slows both."""
    cases = [("fp32", 0), ("fp32", 1), ("mixed", 0)]
    classifiers = [Classifier(classes, backbones[p], dataset=dataset, seed=s) for p, s in cases]
    answers, times = [[], [], []], [0, 0, 0]
    for classifier in classifiers:  # to warm up
        classifier.log_probs(classifiers[-1].encode(paths[0]))
    for path, (i, classifier) in product(paths, enumerate(classifiers)):
        start = time.perf_counter()
        answers[i].append(classifier.predict(path)[0].probabilities)
        times[i] += time.perf_counter() - start
    exact, reseeded, mixed = answers
    return {
        "speed-up": (times[0] + times[1]) / 2 / times[2],
        "change, over a new seed's": distance(mixed, exact) / distance(reseeded, exact),
    }


def large_photograph():
    """Each size's fastest run. They take turns, so that a busy spell slows both."""
    classifier = Classifier(["cat", "dog"], "RN50", "static")
    with tempfile.TemporaryDirectory() as folder:
        small, large = (Path(folder, name) for name in ("small.jpg", "large.jpg"))
        source = min(DEMO.glob("*/*.jpg"))
        Image.open(source).convert("RGB").resize((500, 375)).save(small, quality=90)
        write_phone_photograph(source, large)
        runs = [[seconds(classifier.predict, [x] * 32) for x in (small, large)] for _ in range(20)]
    for_small, for_large = map(min, zip(*runs, strict=True))
    return for_large / for_small


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", required=True)
    parser.add_argument("--images", type=int, default=12, help="of each data set")
    parser.add_argument("--backbones", nargs="+", default=["RN50", "ViT-B/16"])
    args, rows = parser.parse_args(), []
    for name in args.backbones:
        backbones = {p: load_backbone(name, precision=p) for p in ("fp32", "mixed")}
        for dataset in ("Caltech101", "EuroSAT"):
            classes, paths, _ = sample(args.root, dataset, args.images)
            found = mixed_precision(backbones, dataset, classes, paths)
            rows.append({"backbone": name, "data set": dataset, **found})
    print(tabulate(rows, "keys", "github", ".2f"))
    print(f"\nWith static, 12 megapixels take {large_photograph():.2f} times as long as 500 x 375.")


if __name__ == "__main__":
    main()
