"""A prompt and class names, as token sequences in which the prompt's tokens are tunable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from torch import Tensor, nn

from ctpt.checks import choose, integer
from ctpt.errors import InputError
from ctpt.model.pretrained import Sentence
from ctpt.model.tokenizer import Tokenizer, common_length


@dataclass(frozen=True, eq=False)
class Prompt:
    """The classes' sentences, and where their context starts."""

    sentences: list[Sentence]
    context_tokens: list[int]  # whose embeddings are the initial context
    context: Tensor | None = None  # [M, W], a learned one that takes their place
    meta_net: nn.Module | None = None  # CoCoOp's: image features [B, D] -> shifts [B, W]
    deeper: Sequence[Tensor] = ()  # MaPLe's contexts [1, M, W] for the next blocks
    counts: Sequence[int] = ()  # of each class's sentences, unless each has one

    def by_class(self) -> list[tuple[Sentence, ...]]:
        rest = iter(self.sentences)
        return [tuple(islice(rest, count)) for count in self.counts or [1] * len(self.sentences)]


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

    def initial_tokens(self, tokenizer: Tokenizer) -> list[int]:
        """Empty where the context starts as noise."""
        tokens = tokenizer.encode(self.words)[: self.length]
        return tokens if len(tokens) == self.length and not self.class_specific else []

    def prompt(self, tokenizer: Tokenizer, classes: Sequence[str]) -> Prompt:
        """Class c's own context, if it has one, is vectors c * length and on."""
        frozen = tokenizer.encode(self.words)[self.length :]
        ahead = {"end": self.length, "middle": self.length // 2, "front": 0}[self.position]
        sentences = []
        for label, name in enumerate(name.replace("_", " ") for name in classes):
            first = label * self.length if self.class_specific else 0
            slots = [~i for i in range(first, first + self.length)]
            rest, cut = frozen + tokenizer.encode(f"{name}."), len(tokenizer.encode(name))
            tokens = [*slots[:ahead], *rest[:cut], *slots[ahead:], *rest[cut:]]
            what = f"A context of {self.length} vectors"
            sentences.append(_sentence(tokenizer, tokens, what, name))
        return Prompt(sentences, [])


def build_prompt(
    tokenizer: Tokenizer, text: str, classes: Sequence[str], first_slot: int = 0
) -> Prompt:
    """`text` is a prefix, or holds `{}` where the name goes. The full stop is never tuned.

    Its words take the places from `first_slot` on in the context.
    """
    before, after = _around_name(text)
    head, tail = tokenizer.encode(before.rstrip()), tokenizer.encode(after)
    stops = 0 if tail == tokenizer.encode(after[:-1]) else 1  # SigLIP drops punctuation
    sentences = []
    for name in classes:
        # Tokenised as a whole, as CLIP would: a name can merge with punctuation beside it, and a
        # merged token then stays frozen.
        tokens = tokenizer.encode(before + name.replace("_", " ") + after)
        in_head = common_length(tokens, head)
        in_tail = common_length(tokens[in_head:][::-1], tail[::-1])
        tokens[:in_head] = [~(first_slot + i) for i in range(in_head)]
        for back in range(1 + stops, in_tail + 1):
            tokens[-back] = ~(first_slot + len(head) + len(tail) - back)
        sentences.append(_sentence(tokenizer, tokens, f"The prompt {text!r}", name))
    return Prompt(sentences, head + tail[: len(tail) - stops])


def _sentence(tokenizer: Tokenizer, tokens: list[int], prompt: str, name: str) -> Sentence:
    if len(tokens) > tokenizer.room:
        raise InputError(
            f"{prompt} with the class {name!r} is too long: this backbone reads at most "
            f"{tokenizer.length} tokens."
        )
    return tokenizer.sentence(tokens)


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
