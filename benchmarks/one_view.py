"""The leaderboard of the methods that read one view, from stored features.

python benchmarks/one_view.py FOLDER_OF_STORED_FEATURES
"""

import argparse
from collections import defaultdict

import torch
from tabulate import tabulate

from ctpt.methods.settings import FOUR_PROMPTS
from stored import accuracy_and_ece, read_all, shuffled

ROWS = {
    "`zeroshot`": ("image", {"method": "zeroshot"}),
    "`static`": ("image", {"method": "static"}),
    "`static`, four prompts": ("image", {"method": "static", "prompt": FOUR_PROMPTS}),
    "`tda`": ("stream", {"method": "tda"}),
    "`oga`": ("stream", {"method": "oga"}),
    "`transclip`": ("whole set", {"method": "transclip"}),
    "`stata`": ("whole set", {"method": "stata"}),
    "`joint`": ("whole set", {"method": "joint"}),
}
ADAPTED = "`joint`, `adapt` on the other half"


def from_the_other_half(classifier, features):
    first, second = shuffled(len(features), 0).tensor_split(2)
    log_probs = torch.empty(len(features), len(classifier.classes))
    for known, new in ((first, second), (second, first)):
        log_probs[new] = classifier.adapt(features[known]).log_probs(features[new])
    return log_probs


def cell(scores):
    return "{:.1f} / {:.1f}".format(*scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    boards = defaultdict(lambda: defaultdict(dict))
    for data in read_all(parser.parse_args().folder):
        board = boards[data.backbone]
        for name, (sees, options) in ROWS.items():
            classifier = data.classifier(**options)
            scores = accuracy_and_ece(classifier.log_probs(data.features), data.labels)
            board[name, sees][data.name] = scores
        adapted = from_the_other_half(classifier, data.features)
        board[ADAPTED, "other images"][data.name] = accuracy_and_ece(adapted, data.labels)
    for backbone, board in boards.items():
        rows = [
            {"Method": name, "Sees": sees, **{key: cell(x) for key, x in scores.items()}}
            | {"Mean": cell(torch.stack(list(scores.values())).mean(0))}
            for (name, sees), scores in board.items()
        ]
        print(f"### {backbone}\n\n{tabulate(rows, 'keys', 'github')}\n")


if __name__ == "__main__":
    main()
