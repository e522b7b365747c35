"""The options that all methods have, declared once. Every interface reads them here."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ctpt.checks import integer, number, switch
from ctpt.errors import InputError
from ctpt.files import read_lines

MAX_VIEWS = 4096
PHOTO = ("a photo of a",)
FOUR_PROMPTS = ("a photo of a", "a photo of the", "a picture of a", "a picture of the")

_OTHER_FILES = (".csv", ".json", ".yaml", ".yml", ".md", ".pt", ".pth", ".tar", ".safetensors")


class Option(NamedTuple):
    kind: type  # of one value on a command line
    check: Callable[[str, Any], Any]  # from a name and a value to the value to use
    help: str
    alias: str = ""  # its name in messages and in `TRAINER.CTPT`, if that differs


def read_prompts(name: str, prompt: object) -> tuple[str, ...]:
    """One prompt or several. A `.txt` file stands for its lines."""
    given = [prompt] if isinstance(prompt, str | os.PathLike) else prompt
    is_list = isinstance(given, Sequence) and all(isinstance(x, str | os.PathLike) for x in given)
    if not (is_list and given):
        raise InputError(f"{name} must be a string or a list of strings, got {prompt!r}.")
    return tuple(line for text in given for line in _lines(os.fspath(text)))  # type: ignore[attr-defined]


def _lines(text: str) -> list[str]:
    path, is_template = os.path.expanduser(text.strip()), "{" in text
    if path.lower().endswith(".txt") and not is_template:
        if not (lines := read_lines(Path(path))):
            raise InputError(f"{path} holds no prompts. Write one on each line.")
        return lines
    is_path = os.path.isfile(path) or (os.sep in path and " " not in path)
    if (is_path or path.lower().endswith(_OTHER_FILES)) and not is_template:
        raise InputError(
            f"The prompt {text!r} looks like a file. Give prompts in a .txt file, one on each "
            "line, and a learned prompt as the checkpoint."
        )
    return [text]


def _option(*declaration: Any) -> Any:
    return field(metadata={"option": Option(*declaration)})


@dataclass(frozen=True)
class Settings:
    """Everything but the backbone and the classes that decides an answer."""

    method: str
    prompt: tuple[str, ...] = _option(
        str, read_prompts, "a prefix, a template with {} or a .txt file; repeat to ensemble"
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
