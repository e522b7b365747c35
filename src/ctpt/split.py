"""One split of a data set, and the ways to take a part of it."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from ctpt.checks import choose


class Sample(NamedTuple):
    path: str
    label: int


def arrival_order(count: int, seed: int) -> list[int]:
    """The order of a stream. It is shuffled, because a split's own order gives its labels away."""
    order = list(range(count))
    Random(f"arrivals {seed}").shuffle(order)
    return order


@dataclass(frozen=True)
class Split:
    classes: list[str]  # by label; names may repeat
    samples: list[Sample]

    def by_class(self) -> dict[int, list[Sample]]:
        """The samples of each label, in order of first appearance."""
        groups = defaultdict(list)
        for sample in self.samples:
            groups[sample.label].append(sample)
        return groups

    def few_shot(self, shots: int, rng: Random) -> Split:
        """`shots` samples of each class. The draws are CoOp's, given a generator in its state."""
        groups = self.by_class().values()
        drawn = (rng.sample(group, shots) if len(group) >= shots else group for group in groups)
        return replace(self, samples=[sample for group in drawn for sample in group])

    def subsample_classes(self, which: str) -> Split:
        """All classes, the first half (`base`) or the rest (`new`), labelled from 0."""
        half = math.ceil(len(self.classes) / 2)
        ranges = {
            "all": (0, len(self.classes)),
            "base": (0, half),
            "new": (half, len(self.classes)),
        }
        start, stop = ranges[choose("class subset", which, ranges)]
        kept = [
            Sample(path, label - start) for path, label in self.samples if start <= label < stop
        ]
        return Split(self.classes[start:stop], kept)

    def limit(self, count: int, seed: int) -> Split:
        """`count` samples, taken from the classes in turn. A larger count extends a smaller one."""
        if count >= len(self.samples):
            return self
        rng = Random(seed)
        groups = [sorted(group) for _, group in sorted(self.by_class().items())]
        rng.shuffle(groups)
        ranked = [pair for group in groups for pair in enumerate(rng.sample(group, len(group)))]
        ranked.sort(key=lambda pair: pair[0])
        return replace(self, samples=[sample for _, sample in ranked[:count]])
