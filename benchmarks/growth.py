"""Time and memory at ten times the usual size, on random weights: python benchmarks/growth.py"""

import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from itertools import cycle, islice, product
from pathlib import Path

import torch
from open_clip import IMAGENET_CLASSNAMES
from PIL import Image
from tabulate import tabulate

from common import fastest, in_new_process, peak_gigabytes, random_weights, seconds, write_root
from ctpt import Classifier, cli, load_backbone
from ctpt.model.classes import ClassEncoder
from ctpt.model.prompts import build_prompt


def many_classes(weights, number):
    kinds = ["red", "old", "small", "wet", "toy", "wild", "blue", "tall", "new", "dark"]
    names = [f"{kind} {name}" for kind, name in islice(product(kinds, IMAGENET_CLASSNAMES), number)]
    before = peak_gigabytes()
    classifier, features = Classifier(names, weights), torch.randn(4, 64, 64)
    time = fastest(lambda: classifier.log_probs(features), 3) / len(features)
    tokens = ClassEncoder(
        classifier.backbone, build_prompt(classifier.backbone.tokenizer, "a photo of a", names)
    ).tokens
    grown = peak_gigabytes() - before
    return {
        "classes": number,
        "tokens": tokens,
        "µs a token": 1e6 * time / tokens,
        "added GB": grown,
    }


def many_images(arguments, number):
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        time = seconds(cli.main, ["run", *map(str, arguments)])
    assert (arguments[-1] / "results.json").exists()
    return {"images": number, "µs an image": 1e6 * time / number, "peak GB": peak_gigabytes()}


def large_set(weights, number):
    """Noisy copies of 1,000 class features."""
    backbone = load_backbone(weights)
    means = Classifier(IMAGENET_CLASSNAMES, backbone, "zeroshot").class_embeddings()
    features = means[torch.arange(number) % 1000] + 0.04 * torch.randn(number, means.shape[1])
    classifier = Classifier(IMAGENET_CLASSNAMES, backbone, "joint")
    classifier.log_probs(features[:1, None])  # so that the prompts are tuned before the timing
    time = seconds(classifier.log_probs, features[:, None])
    return {"images for joint": number, "seconds": time, "peak GB": peak_gigabytes()}


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        weights = random_weights("tiny", scratch)
        rows = [in_new_process(many_classes, weights, number) for number in (1_000, 10_000)]
        print(tabulate(rows, "keys", "github", ".2f", intfmt=","), end="\n\n", flush=True)

        files, rows = [scratch / f"{i}.bmp" for i in range(100)], []
        for shade, file in enumerate(files):
            Image.new("RGB", (16, 16), (shade, 99, 0)).save(file)
        for number in (50_000, 500_000):
            paths = list(islice(cycle(files), number))
            arguments = write_root(scratch / "root", IMAGENET_CLASSNAMES[:10], paths)
            arguments += ["--trainer", "ZeroShot", "--backbone", weights]
            arguments += ["--output-dir", scratch / str(number)]
            rows.append(in_new_process(many_images, arguments, number))
        print(tabulate(rows, "keys", "github", ".2f", intfmt=","), end="\n\n", flush=True)

        weights = random_weights("ViT-B/16", scratch)
        rows = [in_new_process(large_set, weights, number) for number in (5_000, 50_000)]
        print(tabulate(rows, "keys", "github", ".2f", intfmt=","))


if __name__ == "__main__":
    main()
