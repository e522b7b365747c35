"""A prompt and class names, as token sequences in which the prompt's tokens are tunable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ctpt.checks import choose, integer
from ctpt.errors import InputError
from ctpt.model.openai import start_and_end, tokenize

MAX_TOKENS = 77


@dataclass(frozen=True)
class Prompt:
    """One sentence a class. An entry below zero is no token: `~i` is context vector i."""

    sentences: list[tuple[int, ...]]
    context_tokens: list[int]  # whose embeddings are the initial context
    context: Tensor | None = None  # [M, W], a learned one that takes their place


@dataclass(frozen=True)
class Layout:
    """Where CoOp puts its context vectors, and the words that they start from."""

    length: int
    position: str = "end"  # of the class name
    words: str = ""  # their tokens past `length` stay in the sentence, frozen
    class_specific: bool = False

    def __post_init__(self) -> None:
        integer("The number of context tokens", self.length, 1)
        position = choose("class position", self.position, ["end", "middle", "front"])
        object.__setattr__(self, "position", position)

    def initial_tokens(self) -> list[int]:
        """Empty where the context starts as noise."""
        tokens = tokenize(self.words)[: self.length]
        return tokens if len(tokens) == self.length and not self.class_specific else []

    def prompt(self, classes: Sequence[str]) -> Prompt:
        """Class c's own context, if it has one, is vectors c * length and on."""
        start, end = start_and_end()
        frozen = tokenize(self.words)[self.length :]
        ahead = {"end": self.length, "middle": self.length // 2, "front": 0}[self.position]
        sentences = []
        for label, name in enumerate(name.replace("_", " ") for name in classes):
            first = label * self.length * self.class_specific
            slots = [~i for i in range(first, first + self.length)]
            rest, cut = frozen + tokenize(f"{name}."), len(tokenize(name))
            tokens = [*slots[:ahead], *rest[:cut], *slots[ahead:], *rest[cut:]]
            _check_length(f"A context of {self.length} vectors", name, tokens)
            sentences.append((start, *tokens, end))
        return Prompt(sentences, [])


def build_prompt(text: str, classes: Sequence[str]) -> Prompt:
    """`text` is a prefix, or holds `{}` where the name goes. The full stop is never tuned."""
    before, after = _around_name(text)
    head, tail = tokenize(before), tokenize(after)
    start, end = start_and_end()
    sentences = []
    for name in classes:
        # Tokenised as a whole, as CLIP would: a name can merge with punctuation beside it, and a
        # merged token then stays frozen.
        tokens = tokenize(before + name.replace("_", " ") + after)
        _check_length(f"The prompt {text!r}", name, tokens)
        in_head = _common_length(tokens, head)
        in_tail = _common_length(tokens[in_head:][::-1], tail[::-1])
        tokens[:in_head] = [~i for i in range(in_head)]
        for back in range(2, in_tail + 1):
            tokens[-back] = ~(len(head) + len(tail) - back)
        sentences.append((start, *tokens, end))
    return Prompt(sentences, head + tail[:-1])


def _check_length(prompt: str, name: str, tokens: list[int]) -> None:
    if len(tokens) + 2 > MAX_TOKENS:
        raise InputError(
            f"{prompt} with the class {name!r} takes {len(tokens) + 2} tokens; "
            f"CLIP reads at most {MAX_TOKENS}."
        )


def _around_name(text: str) -> tuple[str, str]:
    template = re.sub(r"\{class}|\[CLS]", "{}", text).replace("_", " ").strip()  # other notations
    if template.startswith("[") and template.endswith("]"):
        raise InputError(f"The prompt {text!r} looks like a list. Quote each prompt in it.")
    if re.search(r"\{[\w ]+}", template):
        raise InputError(f"The prompt {text!r} has a named field. Mark the name's place with {{}}.")
    if template.count("{}") > 1:
        raise InputError(f"The prompt {text!r} holds {{}} more than once.")
    before, after = template.split("{}") if "{}" in template else (template + " ", "")
    return before, after if after.endswith((".", "!", "?")) else after + "."


def _common_length(a: list[int], b: list[int]) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((i for i, (x, y) in pairs if x != y), min(len(a), len(b)))
