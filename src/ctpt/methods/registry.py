"""The per-image methods. Each is a way to tune, a regulariser and a read-out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from torch import Tensor

from ctpt.checks import choose, spelling
from ctpt.errors import InputError
from ctpt.methods import losses, readouts


@dataclass(frozen=True)
class Method:
    """A method, as its differences from TPT.

    Attributes:
        regulariser: Unit class features [B, C, D] -> a term [B] that is added to the loss.
        lam: Its default weight.
        lam_shifted: Its default weight on the four shifted ImageNets, if that differs.
        readout: `Evidence` -> logits [B, C]. `None` answers with the centre crop's logits.
        reads_views: Whether the read-out looks beyond the centre crop.
        tunes: For `"each"` image, `"once"` on the regulariser alone, or `"never"`.
        augmix: Whether AugMix is on by default.
        keep: The default share of views that count as confident.
    """

    regulariser: Callable[[Tensor], Tensor] | None = None
    lam: float = 0.0
    lam_shifted: float | None = None
    readout: Callable[[readouts.Evidence], Tensor] | None = None
    reads_views: bool = True
    tunes: Literal["each", "once", "never"] = "each"
    augmix: bool = True
    keep: float = 0.1

    def __post_init__(self) -> None:
        if self.tunes == "once" and self.regulariser is None:
            raise InputError("A method that tunes once needs a regulariser.")

    @property
    def needs_views(self) -> bool:
        return self.tunes == "each" or (self.readout is not None and self.reads_views)


METHODS = {
    "zeroshot": Method(tunes="never"),
    "tpt": Method(),
    "ctpt": Method(losses.negative_atfd, lam=50, lam_shifted=20),
    "otpt": Method(losses.orthogonality, lam=18, lam_shifted=2),
    "atpt": Method(losses.negative_angle, lam=80, lam_shifted=10),
    "static": Method(losses.negative_atfd, lam=50, tunes="once"),
    "sals": Method(readout=readouts.sals, reads_views=False),
    "cots": Method(readout=readouts.cots),
    "ecots": Method(readout=readouts.ecots),
    "zero": Method(readout=readouts.zero, tunes="never", augmix=False, keep=0.3),
}


def register_method(name: str, method: Method) -> None:
    """Make `method` available by `name`, alone and in combinations."""
    if not name.isidentifier() or spelling(name) in map(spelling, METHODS):
        raise InputError(f"A method needs a name that is one word and not taken, got {name!r}.")
    METHODS[name] = method


def find_method(name: str) -> tuple[str, Method]:
    """The official name and the method. `a+b` tunes as `a` does, and reads out as `b` does."""
    names = [choose("method", part, METHODS) for part in str(name).split("+")]
    tuning, reading = METHODS[names[0]], METHODS[names[-1]]
    if len(names) == 1:
        return names[0], tuning
    if len(names) > 2 or tuning.readout or reading.regulariser or not reading.readout:
        raise InputError(f"Join a way to tune and a read-out, as in 'ctpt+ecots', not {name!r}.")
    method = replace(tuning, readout=reading.readout, reads_views=reading.reads_views)
    if tuning.tunes != "each":  # the views then serve the read-out alone
        method = replace(method, augmix=reading.augmix, keep=reading.keep)
    return "+".join(names), method
