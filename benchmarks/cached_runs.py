"""C-TPT from cached features with ImageNet's names: a sweep's first row, a later one, a long run.

python benchmarks/cached_runs.py

A long run first builds the first step's Jacobian, which takes a quarter of an hour on two cores.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from ctpt.datasets import DEMO
from open_clip import IMAGENET_CLASSNAMES

from common import peak_gigabytes, seconds
from ctpt import Classifier, load_backbone

PHOTOS = sorted(DEMO.glob("*/*.jpg"))
WARM_UP = 2  # images
LONG = 50_000


def in_turns(*streams):
    """For each stream: its answers, the seconds of its warm-up, and those of a later image."""
    answers = [[] for _ in streams]

    def advance(index):
        answers[index].append(next(streams[index]).log_probs)

    times = torch.tensor([[seconds(advance, i) for i in range(len(streams))] for _ in PHOTOS])
    return map(torch.stack, answers), times[:WARM_UP].sum(0), times[WARM_UP:].mean(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--classes", type=int, default=1000)
    classes, backbone = IMAGENET_CLASSNAMES[: parser.parse_args().classes], load_backbone("RN50")

    def stream(cache, images, **options):
        classifier = Classifier(classes, backbone, cache=cache, **options)
        classifier.encode(PHOTOS)
        return classifier.stream(images)

    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short"), Path(folder, "long")
        rows = stream(short, PHOTOS), stream(short, PHOTOS, lam=10)
        (expected, _), _, (first, later) = in_turns(*rows)
        print(
            f"A first row: {first:.2f} s an image. A later one, with another lambda: {later:.2f} s."
        )
        print(f"That is {first / later:.2f} times as fast.", flush=True)
        del rows
        (answers,), (building,), (each,) = in_turns(stream(long, PHOTOS * (LONG // len(PHOTOS))))
    print(f"The first row of a long run: {each:.2f} s an image, after {building:.0f} s.")
    print(f"Over {LONG:,} images that is {first / (each + building / LONG):.2f} times as fast.")
    print(f"The log-probabilities differ by at most {(answers - expected).abs().max():.1e}.")
    print(f"Peak memory: {peak_gigabytes():.1f} GB.")


if __name__ == "__main__":
    main()
