"""The columns of a table: data sets, their base and new classes, and averages."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ctpt.benchmarks import FINE_GRAINED, SHIFTS

AVERAGE, HARMONIC = "Average", "H"
HALVES = ("base", "new")


class Part(NamedTuple):
    """What the runs of one cell were tested on."""

    dataset: str
    subset: str = ""  # empty unless the table sets base and new classes side by side


class Column(NamedTuple):
    name: str  # of the data set, or `AVERAGE`
    subset: str
    parts: list[Part]

    @property
    def title(self) -> str:
        return f"{self.name} {self.subset}" if self.subset else self.name


def in_the_papers_order(datasets: Collection[str]) -> list[str]:
    known = [name for name in (*FINE_GRAINED, *SHIFTS) if name in datasets]
    return known + sorted(set(datasets) - set(known))


def columns_of(parts: Collection[Part], datasets: Sequence[str], harmonic: bool) -> list[Column]:
    """For these data sets, in this order. With several, the averages come last."""
    columns = []
    for name, over in [*((name, [name]) for name in datasets), (AVERAGE, datasets)]:
        found = {x: [Part(one, x) for one in over if Part(one, x) in parts] for x in ("", *HALVES)}
        both = [one for one in over if all(Part(one, half) in parts for half in HALVES)]
        found[HARMONIC] = [Part(one, half) for one in both for half in HALVES] if harmonic else []
        columns += [
            Column(name, subset, own)
            for subset, own in found.items()
            if len({part.dataset for part in own}) > (1 if over is datasets else 0)
        ]
    return columns
