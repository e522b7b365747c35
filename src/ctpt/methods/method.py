"""What a method is. Ours are written with this interface alone, as a user's are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from torch import Tensor

from ctpt.checks import integer
from ctpt.errors import InputError
from ctpt.methods.evidence import Evidence
from ctpt.methods.losses import confident_views, marginal_entropy
from ctpt.methods.settings import PHOTO


class Tunable(NamedTuple):
    """What the optimiser changes. Each image gets its own copy."""

    start: Tensor  # [1, ...], or [B, ...] if it depends on the image
    class_features: Callable[[Tensor], Tensor]  # [B, ...] -> unit class features [B, C, D]


def lowest_entropy(evidence: Evidence) -> Tensor:
    """TPT's choice of views."""
    return confident_views(evidence.tuned, evidence.keep)


def entropy_of_the_mean(evidence: Evidence) -> Tensor:
    """TPT's loss."""
    return marginal_entropy(evidence.tuned)


@dataclass(frozen=True)
class Method:
    """A method, as its differences from TPT.

    Attributes:
        regulariser: Unit class features [B, C, D] -> a term [B], added to the loss times `lam`.
        lam_shifted: The default of `lam` on the four shifted ImageNets, if that differs.
        readout: `Evidence` -> logits [B, C]. `None` answers with the centre crop's logits.
        reads_views: Whether the read-out looks beyond the centre crop.
        tunes: For `"each"` image, `"once"` on the regulariser alone, or `"never"`.
        loss: `Evidence` of the chosen views -> [B].
        select: `Evidence` of all views -> the indices [B, K] of those that enter the loss.
        tunable: The prompt's `Tunable` -> the one to tune in its place.
        scope: The read-out gets each `"image"` on its own, a `"stream"` in order and `batch` images
            at a time, or a whole `"set"` at once. The last two may keep `Evidence.state`.
        causal: Whether a stream's read-out answers each image of a batch from that image and
            those before it. An answer then need not wait for its batch to fill.
        recall: As `readout`, for new images, from the state that a stream or a set has left.
        options: The method's own options, with their defaults. `Evidence.options` has the values.
        by_dataset: For a benchmark's name, the defaults that differ there.
        prompt, lam, lr, augmix, steps, views, keep: The defaults of those options.
    """

    regulariser: Callable[[Tensor], Tensor] | None = None
    lam: float = 0.0
    lam_shifted: float | None = None
    readout: Callable[[Evidence], Tensor] | None = None
    reads_views: bool = True
    tunes: Literal["each", "once", "never"] = "each"
    augmix: bool = True
    keep: float = 0.1
    loss: Callable[[Evidence], Tensor] = entropy_of_the_mean
    select: Callable[[Evidence], Tensor] = lowest_entropy
    tunable: Callable[[Tunable], Tunable] | None = None
    scope: Literal["image", "stream", "set"] = "image"
    batch: int = 1
    recall: Callable[[Evidence], Tensor] | None = None
    options: Mapping[str, bool | int | float | str] = field(default_factory=dict)
    by_dataset: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    prompt: str | Sequence[str] = PHOTO
    lr: float = 5e-3
    steps: int = 1
    views: int = 64
    causal: bool = False

    def __post_init__(self) -> None:
        for name, allowed in (("tunes", "each once never"), ("scope", "image stream set")):
            if (value := getattr(self, name)) not in allowed.split():
                raise InputError(f"{name} must be one of {allowed.split()}, got {value!r}.")
        integer("batch", self.batch, 1)
        if self.tunes == "once" and self.regulariser is None:
            raise InputError("A method that tunes once needs a regulariser.")
        if self.scope != "image" and self.readout is None:
            raise InputError(f"A method over a {self.scope} needs a read-out.")

    @property
    def needs_views(self) -> bool:
        return self.tunes == "each" or (self.readout is not None and self.reads_views)


def checked(result: object, shape: Sequence[int | None], part: str) -> Tensor:
    """What a method's `part` returned, if it has this shape. `None` is any size."""
    found = list(result.shape) if isinstance(result, Tensor) else None
    fits = found is not None and len(found) == len(shape)
    if not (fits and all(b in (a, None) for a, b in zip(found or (), shape, strict=True))):
        wanted = ", ".join("K" if size is None else str(size) for size in shape)
        got = type(result).__name__ if found is None else found
        raise InputError(f"The method's {part} must return a tensor [{wanted}] here, got {got}.")
    assert isinstance(result, Tensor)
    return result
