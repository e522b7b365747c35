"""What a table shows and how. `ctpt report` takes these as flags, and a grid file as `table`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ctpt.checks import choose, integer, switch

LAYOUTS = ("wide", "long")


@dataclass(frozen=True)
class TableOptions:
    metrics: Sequence[str] = ("accuracy", "ece")
    bins: int = 20
    decimals: int | None = None  # `None` is each metric's own
    layout: str | None = None  # `None` is wide for LaTeX, and long otherwise
    intervals: bool | None = None  # `None` shows them unless the layout is wide
    against: str | None = None  # the row that the others are tested against
    rows: Sequence[str] = ()  # only these, in this order
    datasets: Sequence[str] = ()  # likewise
    rename: Mapping[str, str] = field(default_factory=dict)  # rows and data sets

    def __post_init__(self) -> None:
        integer("bins", self.bins, 1, 1000)
        if self.decimals is not None:
            integer("decimals", self.decimals, 0, 10)
        if self.layout is not None:
            object.__setattr__(self, "layout", choose("layout", self.layout, LAYOUTS))
        if self.intervals is not None:
            switch("intervals", self.intervals)
