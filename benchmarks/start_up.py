"""One image through `ctpt predict --method static`, beside a process that only imports torch.

python benchmarks/start_up.py
"""

import argparse
import resource
import sys
from statistics import median

from ctpt.datasets import DEMO

from common import python, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backbone", default="ViT-B/16")
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    predict = ["-m", "ctpt", "predict", min(DEMO.glob("*/*.jpg")), "--classes", "cat,dog"]
    commands = [*predict, "--method", "static", "--backbone", args.backbone], ["-c", "import torch"]
    # The first round reads the weights from the disk, and may download them.
    _, *rounds = ([seconds(python, *x) for x in commands] for _ in range(args.repeats + 1))
    ours, torch_alone = zip(*rounds, strict=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    gigabytes = peak * (1024 if sys.platform == "linux" else 1) / 1e9
    print(f"{median(ours):.2f} s (from {min(ours):.2f} to {max(ours):.2f}) and {gigabytes:.2f} GB.")
    print(f"That is {median(ours) / median(torch_alone):.2f} times torch's import.")


if __name__ == "__main__":
    main()
