"""C-TPT from cached features with ImageNet's names: a short run beside a long one.

python benchmarks/long_sweep.py

A long run first builds the first step's Jacobian, which takes a quarter of an hour on two cores.
"""

import argparse
import tempfile
import time
from itertools import islice

import torch
from ctpt.datasets import DEMO
from open_clip import IMAGENET_CLASSNAMES

from common import peak_gigabytes
from ctpt import Classifier

PHOTOS = sorted(DEMO.glob("*/*.jpg"))
LONG = 50_000


def answers_and_seconds(stream):
    """Of each photograph, after a first round that fills the cache and warms up."""
    list(islice(stream, len(PHOTOS)))
    start = time.perf_counter()
    answers = torch.stack([answer.log_probs for answer in islice(stream, len(PHOTOS))])
    return answers, (time.perf_counter() - start) / len(PHOTOS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--classes", type=int, default=1000)
    classes = IMAGENET_CLASSNAMES[: parser.parse_args().classes]
    with tempfile.TemporaryDirectory() as cache:
        classifier = Classifier(classes, "RN50", cache=cache)
        expected, short = answers_and_seconds(classifier.stream(PHOTOS * 2))
        start = time.perf_counter()
        stream = classifier.stream(PHOTOS * (LONG // len(PHOTOS)))
        building = time.perf_counter() - start
        answers, long = answers_and_seconds(stream)
    print(f"A short run: {short:.2f} s an image. A long one: {long:.2f} s, after {building:.0f} s.")
    print(f"Over {LONG:,} images that is {short / (long + building / LONG):.2f} times as fast.")
    print(f"The log-probabilities differ by at most {(answers - expected).abs().max():.1e}.")
    print(f"Peak memory: {peak_gigabytes():.1f} GB.")


if __name__ == "__main__":
    main()
