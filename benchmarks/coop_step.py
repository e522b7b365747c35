"""Time one CoOp training step with ImageNet's 1,000 names, against a literal one.

  python benchmarks/coop_step.py [--backbone RN50] [--batch 32] [--literal-classes 50]

The literal step keeps 77 tokens of every class, which takes tens of gigabytes. Its image pass is
timed whole. Its text pass is timed on some of the classes and scaled, as each class costs the same.
"""

import argparse

import torch
from clip.model import build_model
from open_clip import IMAGENET_CLASSNAMES

from common import fastest, peak_gigabytes
from ctpt.model.loaders import load_backbone, load_pretrained
from ctpt.model.prompted import coop
from ctpt.model.prompts import Layout
from ctpt.training.batches import Batch
from ctpt.training.loop import Objective, step
from literal_coop import LiteralCoOp


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backbone", default="RN50")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--literal-classes", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    stock, classes = load_pretrained(args.backbone).module, list(IMAGENET_CLASSNAMES)
    backbone = load_backbone(args.backbone, "cpu")
    model = coop(backbone, classes, Layout(16), meta_net=False)
    views = torch.randint(
        256, (args.batch, 1, 3, *[backbone.preprocessing.size] * 2), dtype=torch.uint8
    )
    labels = torch.randint(args.literal_classes, (args.batch,))
    batch, objective = Batch(0, False, args.batch, views, labels), Objective(model, lam=1.0)
    optimiser = torch.optim.SGD(model.learner.parameters(), 0.002, 0.9, weight_decay=5e-4)
    ours = fastest(lambda: step(objective, optimiser, batch), args.repeats)
    print(f"ctpt:    {ours:6.2f} s a step, peak memory {peak_gigabytes():.2f} GB")

    some, pixels = classes[: args.literal_classes], backbone.normalise(views[:, 0])
    literal = LiteralCoOp(build_model(stock.state_dict()).float(), some, model.learner.ctx.detach())
    features = literal.image_features(pixels)
    images = fastest(lambda: literal.image_features(pixels), args.repeats)
    text = fastest(lambda: literal.train_step(features, labels), args.repeats)
    whole = images + text * len(classes) / len(some)
    print(f"literal: {whole:6.2f} s = {images:.2f} (images) + {text:.2f} per {len(some)} classes")
    print(f"ratio:   {whole / ours:6.1f}x, on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
