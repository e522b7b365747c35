"""The words that people use for splits, in folders' names and in tables."""

import re
import unicodedata
from collections.abc import Collection

from ctpt.checks import spelling

_WORD = re.compile(
    r"(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?|holdout)"
    r"|(?P<val>val(?:id(?:ation|ate)?)?|dev|eval(?:uation)?)"
)
_AROUND = re.compile(r"(set|data|dataset|images?|imgs?|split|dir|public|private|\d)*")
_STAND_INS = {"train": ("train",), "val": ("val", "test"), "test": ("test", "val")}


def split_of(name: str, beside: Collection[str] = ()) -> str | None:
    """`train`, `val` or `test`, if that is what `name` means, as `Training` and `test_set` do.

    Any other words are allowed only if a name `beside` it differs in the split alone. So
    `seg_train` is a split beside `seg_test`, while `freight_train` is not.
    """
    split, rest = _parts(name)
    if split is None or _AROUND.fullmatch(rest):
        return split
    has_twin = any(
        other not in (None, split) and same == rest for other, same in map(_parts, beside)
    )
    return split if has_twin else None


def _parts(name: str) -> tuple[str | None, str]:
    """The split that a word in `name` spells, and the rest of the name."""
    plain = spelling(unicodedata.normalize("NFKC", name))
    match = _WORD.search(plain)
    return (match.lastgroup, plain.replace(match[0], "", 1)) if match else (None, plain)


def serving(which: str, present: Collection[str]) -> str | None:
    """The split that serves as `which`. Val and test stand in for each other."""
    return next((split for split in _STAND_INS[which] if split in present), None)
