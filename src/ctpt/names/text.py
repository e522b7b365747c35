"""What can be a class name, and when two names are the same."""

import re
import unicodedata

from ctpt.errors import InputError

# What spreadsheets, databases and libraries write where there is no value.
_NO_VALUE = re.compile(
    r"|#(N/A|[A-Z/0]+[!?])|[nN]/[aA]|NA|<NA>|nan|NaN|NAN|null|NULL|undefined|\\N|[-?]|-1|LABEL_\d+"
)
_SYNTAX = re.compile(r"""^b?'.*'$|^[\[{(]\s*['"]|['"]\s*[\]}]$|['"]\s*[,:]\s*['"]|^[\[\]{}]$""")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")


def reading(name: str) -> str:
    """`name` as the model reads it: without case, underscores or extra spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).lower().replace("_", " ").split())


def check_name(name: str, where: str) -> None:
    """Refuse what no one would mean as the name of a class."""
    if _NO_VALUE.fullmatch(name):
        found = f"{name!r} stands for a missing name" if name else "the class name is missing"
        raise InputError(f"{where}: {found}. Write the name there, or delete the entry.")
    if _CONTROL.search(name):
        raise InputError(
            f"{where}: {name!r:.60} holds a control character. Save it as plain UTF-8."
        )
    if _SYNTAX.search(name) or name.count("[") != name.count("]"):
        raise InputError(f"{where}: {name!r:.60} looks like code. Write one plain name there.")


def unquoted(text: str) -> str:
    """`text` without the quotation marks around it."""
    if match := re.fullmatch(r"""\s*(?:"((?:[^"]|"")*)"|'([^']*)'|“([^“”]*)”)\s*""", text):
        return match[match.lastindex or 0].replace('""', '"').strip()
    return text.strip()


def examples(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (
        f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    )
