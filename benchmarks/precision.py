"""C-TPT in mixed precision beside fp32, and a phone's photograph beside a small one.

python benchmarks/precision.py
"""

import tempfile
import time
from pathlib import Path

import torch
from ctpt.datasets import DEMO
from open_clip import IMAGENET_CLASSNAMES
from PIL import Image
from tabulate import tabulate

from common import fastest
from ctpt import Classifier, load_backbone

PHOTOS = sorted(DEMO.glob("*/*.jpg"))
CLASSES = IMAGENET_CLASSNAMES[::100]


def answers_and_seconds(backbone, seed):
    classifier = Classifier(CLASSES, backbone, "ctpt", seed=seed)
    classifier.predict(PHOTOS[0])
    start = time.perf_counter()
    answers = torch.stack([answer.log_probs for answer in classifier.predict(PHOTOS)])
    return answers, time.perf_counter() - start


def mixed_precision(name):
    full = load_backbone(name, precision="fp32")
    (exact, slow), (reseeded, _) = (answers_and_seconds(full, seed) for seed in (0, 1))
    mixed, fast = answers_and_seconds(load_backbone(name, precision="mixed"), 0)
    drift = (mixed - exact).norm() / (reseeded - exact).norm()
    return {"backbone": name, "speed-up": slow / fast, "change, over a new seed's": drift.item()}


def large_photograph():
    classifier = Classifier(CLASSES, "RN50", "static")
    with tempfile.TemporaryDirectory() as folder:
        small, large = (Path(folder, name) for name in ("small.jpg", "large.jpg"))
        for path, size in ((small, (500, 375)), (large, (4000, 3000))):
            Image.open(PHOTOS[0]).convert("RGB").resize(size).save(path, quality=90)
        times = [fastest(lambda x=x: classifier.predict([x] * 16), 3) for x in (small, large)]
    return times[1] / times[0]


if __name__ == "__main__":
    print(tabulate(map(mixed_precision, ("RN50", "ViT-B/16")), "keys", "github", ".2f"))
    print(f"\nWith static, 12 megapixels take {large_photograph():.2f} times as long as 500 x 375.")
