"""What prompts need of a tokenizer: the tokens of some words, and those around a sentence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ctpt.errors import InputError

PROBE = "A photo of 2 Great-White sharks, up close."
_CLIPS_END = 49407


@dataclass(frozen=True)
class Tokenizer:
    encode: Callable[[str], list[int]]  # without the start and end tokens
    start: tuple[int, ...]
    end: int
    padding: int
    length: int  # of a padded sentence

    @classmethod
    def from_padded(cls, pad_to: Callable[[str, int], list[int]], length: int) -> Tokenizer:
        """From a library's tokenizer, which takes a text and the length to pad or cut it to."""
        empty = pad_to("", length)
        start = tuple(empty[: common_length(empty, pad_to("a", length))])
        end, padding = empty[len(start)], empty[-1]

        def encode(text: str) -> list[int]:
            tokens = pad_to(text, 2 * length)[len(start) :]  # long enough to show an overflow
            while tokens and tokens[-1] == padding:
                tokens.pop()
            return tokens if end == padding else tokens[:-1]

        tokenizer = cls(encode, start, end, padding, length)
        if tokenizer.padded(tokenizer.sentence(encode(PROBE))) != pad_to(PROBE, length):
            raise InputError("This tokenizer lays sentences out in a way that ctpt cannot tune.")
        return tokenizer

    @property
    def room(self) -> int:
        """How many tokens fit between the start and the end."""
        return self.length - len(self.start) - 1

    def context_length(self, words: str) -> int:
        """CoOp's code counts words, and its checkpoints depend on that. Elsewhere tokens count."""
        return len(words.split() if self.end == _CLIPS_END else self.encode(words))

    def sentence(self, tokens: Sequence[int]) -> tuple[int, ...]:
        return (*self.start, *tokens[: self.room], self.end)

    def padded(self, sentence: Sequence[int]) -> list[int]:
        return [*sentence, *[self.padding] * (self.length - len(sentence))]


def common_length(a: Sequence[int], b: Sequence[int]) -> int:
    """How many tokens at the start of `a` and `b` agree."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((i for i, (x, y) in pairs if x != y), min(len(a), len(b)))
