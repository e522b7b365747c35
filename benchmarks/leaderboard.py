"""Every per-image method on Caltech101 and EuroSAT: accuracy, calibration and cost.

  python benchmarks/leaderboard.py --root /datasets

The runs share cached view features and resume, so the script can be stopped and started again.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from tabulate import tabulate

from common import fastest, train_py
from ctpt import Classifier
from ctpt.calibration.uncertainty import ece_floor, ece_interval
from ctpt.experiments.finished import SavedAnswers
from ctpt.experiments.folder import RunFolder
from ctpt.figures import COLOURS, panels, save_figure

DATASETS = ("caltech101", "eurosat")
FOUR = ["a photo of a", "a photo of the", "a picture of a", "a picture of the"]
ONE_VIEW = {
    "zeroshot": ("zeroshot", FOUR[:1]),
    "static": ("static", FOUR[:1]),
    "zeroshot, 4 prompts": ("zeroshot", FOUR),
    "static, 4 prompts": ("static", FOUR),
}
MANY_VIEWS = {
    name: (name, FOUR[:1])
    for name in ("tpt", "ctpt", "otpt", "atpt", "sals", "cots", "ecots", "ctpt+ecots", "zero")
}


def run(args, dataset, method, prompts, limit):
    out = args.output / dataset / f"{method}-{len(prompts)}-{limit}"
    if not (out / "results.json").exists():
        options = {"METHOD": method, "PROMPT": prompts, "CACHE": True}
        pairs = [word for key, value in options.items() for word in (f"TRAINER.CTPT.{key}", value)]
        flags = ["--root", args.root, "--dataset", dataset, "--backbone", args.backbone]
        train_py(*flags, "--seed", 1, "--output-dir", out, "DATASET.LIMIT", limit, *pairs)
    return out


def cost(args, folder, method, prompts):
    """Seconds an image without the cache, on this run's classes and first images."""
    classifier = Classifier(RunFolder(folder).classes(), args.backbone, method, prompts)
    lines = (folder / "predictions.jsonl").read_text().splitlines()
    batches, repeats = (1, 1) if classifier.settings.views > 1 else (4, 5)
    count = classifier.encoder.images_per_pass * batches
    paths = [json.loads(line)["path"] for line in lines[:count]]
    return fastest(lambda: classifier.predict(paths), repeats) / len(paths)


def describe(folder):
    scores = SavedAnswers.read(folder).scores()
    metrics, (low, high) = scores.summary(), ece_interval(scores.confidence, scores.correct)
    return {
        "accuracy": metrics["accuracy"],
        "ECE": metrics["ece"],
        "95% interval": f"{100 * low:.1f} to {100 * high:.1f}",
        "floor": 100 * ece_floor(scores.confidence),
        "Brier": f"{metrics['brier']:.3f}",
    }


def draw(boards, path):
    figure, (axes,) = panels(1, size=(6.4, 4.2))
    for place, rows in enumerate(zip(*boards, strict=True)):
        time, error, accuracy = (
            np.mean([float(row[key]) for row in rows]) for key in ("s an image", "ECE", "accuracy")
        )
        marker, colour = "os"[place // len(COLOURS)], COLOURS[place % len(COLOURS)]
        axes.plot(time, error, marker, color=colour, label=f"{rows[0]['method']} ({accuracy:.1f}%)")
    axes.set(xscale="log", yscale="log", xlabel="Seconds an image", ylabel="Mean ECE (%)")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")
    figure.legend(title="Method (mean accuracy)", loc="outside right upper", fontsize=8)
    save_figure(figure, path)


def show(title, rows):
    table = tabulate(rows, "keys", "github", ".1f", disable_numparse=[0, *range(5, len(rows[0]))])
    print(f"### {title}\n\n{table}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", required=True)
    parser.add_argument("--backbone", default="RN50")
    parser.add_argument("--limit", type=int, default=500)
    parser.add_argument("--output", type=Path, default=Path("output/leaderboard"))
    args = parser.parse_args()

    boards = []
    for dataset in DATASETS:
        rows = []
        for name, (method, prompts) in (ONE_VIEW | MANY_VIEWS).items():
            folder = run(args, dataset, method, prompts, args.limit)
            time = cost(args, folder, method, prompts)
            rows.append({"method": name, **describe(folder), "s an image": f"{time:.3g}"})
        boards.append(rows)
        show(f"{dataset}, {args.limit} images", rows)
        whole = {name: run(args, dataset, *how, -1) for name, how in ONE_VIEW.items()}
        show(f"{dataset}, all", [{"method": name, **describe(out)} for name, out in whole.items()])
    draw(boards, args.output / "leaderboard")


if __name__ == "__main__":
    main()
