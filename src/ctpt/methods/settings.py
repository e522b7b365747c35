"""The options that all methods have, declared once. Every interface reads them here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple

from ctpt.checks import integer, number, switch
from ctpt.methods.wording import Wording, read_prompts

MAX_VIEWS = 4096
PHOTO = ("a photo of a",)
FOUR_PROMPTS = ("a photo of a", "a photo of the", "a picture of a", "a picture of the")


class Option(NamedTuple):
    kind: type  # of one value on a command line
    check: Callable[[str, Any], Any]  # from a name and a value to the value to use
    help: str
    alias: str = ""  # its name in messages and in `TRAINER.CTPT`, if that differs


def _option(*declaration: Any) -> Any:
    return field(metadata={"option": Option(*declaration)})


@dataclass(frozen=True)
class Settings:
    """Everything but the backbone and the classes that decides an answer."""

    method: str
    prompt: tuple[Wording, ...] = _option(
        str,
        read_prompts,
        "a prefix, a template with {}, a name (template, seven, eighty), or a .txt or .json file; "
        "repeat to ensemble",
    )
    lam: float = _option(float, partial(number, low=0), "weight of the regulariser", "lambda")
    lr: float = _option(float, partial(number, low=0), "AdamW's learning rate")
    augmix: bool = _option(bool, switch, "whether the random crops get AugMix")
    steps: int = _option(int, partial(integer, low=0), "optimiser steps")
    views: int = _option(
        int, partial(integer, low=1, high=MAX_VIEWS), "views of each image, with the centre crop"
    )
    keep: float = _option(
        float, partial(number, low=0, high=1), "share of the views that count as confident"
    )
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)  # the method's own

    def describe(self) -> dict[str, Any]:
        """Flat, as runs store it and as `Classifier` takes it."""
        return {key: value for key, value in vars(self).items() if key != "options"} | {
            **self.options
        }


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Settings) if f.metadata}
