"""What a loader returns: a model with all that belongs to it, not yet on a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from PIL import Image
from torch import Tensor

from ctpt.model.hardware import Hardware
from ctpt.model.tokenizer import Tokenizer

type Sentence = tuple[int, ...]  # an entry below zero is no token: `~i` is context vector i


@dataclass(frozen=True)
class Preprocessing:
    size: int
    mean: tuple[float, ...] = (0.48145466, 0.4578275, 0.40821073)
    std: tuple[float, ...] = (0.26862954, 0.26130258, 0.27577711)
    crop: str = ""  # describes `centre`, for the fingerprint
    centre: Callable[[Image.Image], Tensor] | None = None  # uint8 [3, S, S]; `None` is CLIP's crop


class BoundSentences(Protocol):
    tokens: int  # that one pass computes

    def __call__(self, context: Tensor, deeper: Sequence[Tensor], /) -> Tensor:
        """Contexts [B, M, W] -> features [B, C, D], of any length and type."""


class TextTower(Protocol):
    vocabulary: Tensor  # [tokens, W], in fp32
    depth: int  # in blocks

    def bind(self, sentences: Sequence[Sentence]) -> BoundSentences: ...


# Normalised pixels [N, 3, S, S] and MaPLe's prompts -> [N, D].
type ImageTower = Callable[..., Tensor]


@dataclass(frozen=True, eq=False)
class Pretrained:
    name: str  # for logs and tables
    fingerprint: str  # of all that decides a feature
    module: Any  # which no caller holds
    dimension: int
    tokenizer: Tokenizer
    preprocessing: Preprocessing
    # The flag says that nothing will read the module again, so that a tower may empty it.
    text_tower: Callable[[Hardware, bool], TextTower]
    image_tower: Callable[[Hardware, bool], ImageTower]
    int8_tower: Callable[[Any], ImageTower] | None = None  # made from the fp32 image tower
