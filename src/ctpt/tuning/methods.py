"""The per-image methods, and the settings of a run with the paper's values filled in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from ctpt.checks import choose, integer, number
from ctpt.errors import InputError
from ctpt.tuning.losses import atfd

SHIFTED_SETS = ("ImageNetA", "ImageNetR", "ImageNetSketch", "ImageNetV2")
MAX_VIEWS = 4096


@dataclass(frozen=True)
class Method:
    tunes: bool = True
    regulariser: Callable[[Tensor], Tensor] | None = None  # text features [B, C, D] -> loss [B]
    lam: float = 0.0
    lam_shifted: float = 0.0  # on SHIFTED_SETS


METHODS = {
    "zeroshot": Method(tunes=False),
    "tpt": Method(),
    "ctpt": Method(regulariser=lambda features: -atfd(features), lam=50.0, lam_shifted=20.0),
}


@dataclass(frozen=True)
class Settings:
    """Everything but the weights and the precision that decides an image's answer."""

    method: str
    prompt: tuple[str, ...]
    lam: float
    lr: float
    augmix: bool
    steps: int
    views: int
    keep: float
    seed: int

    @classmethod
    def resolve(
        cls,
        method: str = "ctpt",
        prompt: str | Sequence[str] = "a photo of a",
        lam: float | None = None,
        lr: float | None = None,
        augmix: bool | None = None,
        steps: int = 1,
        views: int = 64,
        keep: float = 0.1,
        seed: int = 0,
        dataset: str = "",
    ) -> "Settings":
        """Check each value, and replace `None` by the paper's value for `dataset`."""
        method = choose("method", method, METHODS)
        chosen = METHODS[method]
        if lam is None:
            lam = chosen.lam_shifted if dataset in SHIFTED_SETS else chosen.lam
        if number("lambda", lam, 0) and chosen.regulariser is None:
            raise InputError(f"{method} has no use for lambda, got {lam!r}. Use the method ctpt.")
        if augmix is None:
            augmix = dataset != "ImageNet"
        if augmix not in (True, False):
            raise InputError(f"augmix must be True or False, got {augmix!r}.")
        steps, views = integer("steps", steps, 0), integer("views", views, 1, MAX_VIEWS)
        return cls(
            method=method,
            prompt=_prompts(prompt),
            lam=float(lam),
            lr=number("lr", 5e-3 if lr is None else lr, 0),
            augmix=bool(augmix) and chosen.tunes,
            steps=steps if chosen.tunes else 0,
            views=views if chosen.tunes else 1,
            keep=number("keep", keep, 0, 1),
            seed=max(0, integer("seed", seed, -1)),  # Dassl's default is -1
        )


def _prompts(prompt: str | Sequence[str]) -> tuple[str, ...]:
    prompts = [prompt] if isinstance(prompt, str) else prompt
    if not (isinstance(prompts, Sequence) and prompts and all(isinstance(p, str) for p in prompts)):
        raise InputError(f"prompt must be a string or a list of strings, got {prompt!r}.")
    return tuple(prompts)
