"""The settings of a per-image method, with the papers' values filled in."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctpt.checks import integer, number
from ctpt.errors import InputError
from ctpt.methods.registry import find_method

SHIFTED_SETS = ("ImageNetA", "ImageNetR", "ImageNetSketch", "ImageNetV2")
MAX_VIEWS = 4096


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
        keep: float | None = None,
        seed: int = 0,
        dataset: str = "",
    ) -> "Settings":
        """Check each value, and replace `None` by the paper's value for `dataset`."""
        method, chosen = find_method(method)
        if lam is None:
            shifted = chosen.lam_shifted if dataset in SHIFTED_SETS else None
            lam = chosen.lam if shifted is None else shifted
        if number("lambda", lam, 0) and chosen.regulariser is None:
            raise InputError(f"{method} has no use for lambda, got {lam!r}. Use the method ctpt.")
        if augmix is None:
            augmix = chosen.augmix and dataset != "ImageNet"
        if augmix not in (True, False):
            raise InputError(f"augmix must be True or False, got {augmix!r}.")
        steps, views = integer("steps", steps, 0), integer("views", views, 1, MAX_VIEWS)
        return cls(
            method=method,
            prompt=_prompts(prompt),
            lam=float(lam),
            lr=number("lr", 5e-3 if lr is None else lr, 0),
            augmix=bool(augmix) and chosen.needs_views,
            steps=0 if chosen.tunes == "never" else steps,
            views=views if chosen.needs_views else 1,
            keep=number("keep", chosen.keep if keep is None else keep, 0, 1),
            seed=max(0, integer("seed", seed, -1)),  # Dassl's default is -1
        )


def _prompts(prompt: str | Sequence[str]) -> tuple[str, ...]:
    prompts = [prompt] if isinstance(prompt, str) else prompt
    if not (isinstance(prompts, Sequence) and prompts and all(isinstance(p, str) for p in prompts)):
        raise InputError(f"prompt must be a string or a list of strings, got {prompt!r}.")
    return tuple(prompts)
