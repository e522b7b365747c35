"""C-TPT from cached features with ImageNet's names: a sweep's first row, a later one, a long run.

python benchmarks/cached_runs.py

A long run first builds the first step's Jacobian, which takes a quarter of an hour on two cores.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from open_clip import IMAGENET_CLASSNAMES

from common import peak_gigabytes, seconds, write_images
from ctpt import Classifier, load_backbone

WARM_UP, TIMED = 34, 16  # images; the Jacobian is built at the 32nd
LONG = 50_000


def in_turns(*streams):
    """For each stream: its answers, the seconds of its warm-up, and those of a later image."""
    answers = [[] for _ in streams]

    def advance(index):
        answers[index].append(next(streams[index]).log_probs)

    times = torch.tensor(
        [[seconds(advance, i) for i in range(len(streams))] for _ in range(WARM_UP + TIMED)]
    )
    return map(torch.stack, answers), times[:WARM_UP].sum(0), times[WARM_UP:].mean(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--classes", type=int, default=1000)
    classes, backbone = IMAGENET_CLASSNAMES[: parser.parse_args().classes], load_backbone("RN50")

    def stream(cache, repeats, **options):
        classifier = Classifier(classes, backbone, cache=cache, **options)
        classifier.encode(paths)
        return classifier.stream(paths * repeats)

    with tempfile.TemporaryDirectory() as folder:
        paths = write_images(Path(folder), WARM_UP + TIMED)
        short, long = Path(folder, "short"), Path(folder, "long")
        rows = stream(short, 1), stream(short, 1, lam=10)
        (expected, _), _, (first, later) = in_turns(*rows)
        print(
            f"A first row: {first:.2f} s an image. A later one, with another lambda: {later:.2f} s."
        )
        print(f"That is {first / later:.2f} times as fast.", flush=True)
        del rows
        (answers,), (building,), (each,) = in_turns(stream(long, LONG // len(paths)))
    print(f"The first row of a long run: {each:.2f} s an image, after {building:.0f} s.")
    print(f"Over {LONG:,} images that is {first / (each + building / LONG):.2f} times as fast.")
    print(f"The log-probabilities differ by at most {(answers - expected).abs().max():.1e}.")
    print(f"Peak memory: {peak_gigabytes():.1f} GB.")


if __name__ == "__main__":
    main()
