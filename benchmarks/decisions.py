"""What a few labels, a threshold and the class "other" achieve, over many random draws.

python benchmarks/decisions.py FOLDER_OF_STORED_FEATURES
"""

import argparse
from collections import defaultdict

import torch
import torch.nn.functional as F
from tabulate import tabulate

from ctpt.calibration.calibrator import Calibrator
from ctpt.calibration.threshold import find_threshold
from stored import accuracy_and_ece, read_all, shuffled

LABELS = (20, 50, 200)
SAME_MEANING = 0.5  # the cosine between two centred class features


def calibration(data, method, draws, promises):
    """The ECE on the other images. `promises` gains whether each promised threshold held."""
    log_probs = data.classifier(method).log_probs(data.features)
    row = {"set": f"{data.name}, {data.backbone}"}
    row["no labels"] = accuracy_and_ece(log_probs, data.labels)[1].item()
    for count in LABELS:
        errors = []
        for seed in range(draws):
            known, new = shuffled(len(log_probs), seed).tensor_split([count])
            calibrator = Calibrator.fit(log_probs[known], data.labels[known])
            calibrated = calibrator(log_probs[new])
            errors.append(accuracy_and_ece(calibrated, data.labels[new])[1])
            confidence, answers = calibrated.exp().max(1)
            found = find_threshold(calibrator.confidence, calibrator.correct, 0.9)
            right = (answers == data.labels[new])[confidence >= found.confidence].float().mean()
            promises[count].append((found.promised, bool(right >= 0.9)))
        row[f"{count} labels"] = torch.stack(errors).mean().item()
    return row


def outsiders(data, everything):
    """For lists of some of the classes: the shares that are accepted of their own images, of the
    set's other classes, and of other sets. Classes that mean the same as a listed one are left out.
    """
    others = [x for x in everything if x.backbone == data.backbone and x.name != data.name]
    texts = [x.classifier().class_embeddings() for x in (data, *others)]
    own, *foreign = (F.normalize(x - torch.cat(texts).mean(0), dim=1) for x in texts)
    count = len(data.classes)
    for size in sorted({2, 5, min(20, count // 2), min(100, count)}):
        for seed in range(5 if size < count else 1):
            chosen = shuffled(count, seed)[:size]
            classifier = data.classifier(classes=[data.classes[i] for i in chosen], other=True)
            inside = torch.isin(data.labels, chosen)
            far = [
                x.features[((text @ own[chosen].T).amax(1) < SAME_MEANING)[x.labels]][:300]
                for x, text in zip(others, foreign, strict=True)
            ]
            parts = (data.features[inside], data.features[~inside], torch.cat(far))
            accepted = [(classifier.log_probs(x).argmax(1) < size).float().mean() for x in parts]
            yield size, 100 * torch.stack(accepted)


def show(title, rows):
    means = {key: sum(row[key] for row in rows) / len(rows) for key in list(rows[0])[1:]}
    print(f"\n{title}\n\n{tabulate([*rows, {'set': 'Mean'} | means], 'keys', 'github', '.1f')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--method", default="zeroshot")
    parser.add_argument("--draws", type=int, default=30)
    args = parser.parse_args()

    sets, promises = list(read_all(args.folder)), defaultdict(list)
    show("ECE", [calibration(data, args.method, args.draws, promises) for data in sets])
    for count, outcomes in promises.items():
        promised, held = torch.tensor(outcomes).T
        broken = int((promised & ~held).sum())
        print(
            f"{count} labels: 90% promised in {promised.sum()} of {len(held)}, broken in {broken}"
        )

    groups = defaultdict(list)
    for data in sets:
        for size, shares in outsiders(data, sets):
            for group in (data.name, "2 to 5 classes" if size <= 5 else "more classes", "all"):
                groups[group].append(shares)
    rows = [[group, *torch.stack(shares).nanmean(0).tolist()] for group, shares in groups.items()]
    headers = ["accepted, %", "insiders", "the set's other classes", "other sets"]
    print(f"\n{tabulate(rows, headers, 'github', '.0f')}")


if __name__ == "__main__":
    main()
