"""What a user gives as the prompt, with the content of any file in the place of its name."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ctpt.errors import InputError
from ctpt.files import read_json, read_lines
from ctpt.names.text import reading

type Descriptions = dict[str, list[str]]  # whole sentences, by class name as the model reads it
type Wording = str | Descriptions  # a text is a prefix, a template or a name in `templates`

_OTHER_FILES = (".csv", ".yaml", ".yml", ".md", ".pt", ".pth", ".tar", ".safetensors")


def read_prompts(name: str, prompt: Any) -> tuple[Wording, ...]:
    """One prompt or several. A `.txt` or `.json` file stands for its content."""
    single = str | os.PathLike | Mapping
    given = [prompt] if isinstance(prompt, single) else prompt
    if not (isinstance(given, Sequence) and given and all(isinstance(x, single) for x in given)):
        raise InputError(f"{name} must be a string or a list of strings, got {prompt!r}.")
    return tuple(wording for entry in given for wording in _content(entry))


def _content(entry: Any) -> Sequence[Wording]:
    if isinstance(entry, Mapping):
        return [_descriptions(entry, "The prompt")]
    text = os.fspath(entry)
    path = os.path.expanduser(text.strip())
    if "{" in text:
        return [text]
    if path.lower().endswith(".json"):
        return [_descriptions(read_json(Path(path)), path)]
    if path.lower().endswith(".txt"):
        return prompt_lines(Path(path))
    is_path = os.path.isfile(path) or (os.sep in path and " " not in path)
    if is_path or path.lower().endswith(_OTHER_FILES):
        raise InputError(
            f"The prompt {text!r} looks like a file. Give prompts in a .txt file, one on each "
            "line, descriptions in a .json file, and a learned prompt as the checkpoint."
        )
    return [text]


def prompt_lines(path: Path) -> list[str]:
    if not (lines := read_lines(path)):
        raise InputError(f"{path} holds no prompts. Write one on each line.")
    return lines


def _descriptions(content: Any, source: str) -> Descriptions:
    example = 'as in {"cat": ["A cat has whiskers."]}'
    if not (isinstance(content, Mapping) and content):
        raise InputError(f"{source} must give each class name its descriptions, {example}.")
    found: Descriptions = {}
    for name, given in content.items():
        texts = [given] if isinstance(given, str) else given
        if not (isinstance(texts, list | tuple) and all(isinstance(x, str) for x in texts)):
            raise InputError(f"{source}: {name!r} needs a list of sentences, {example}.")
        sentences = [" ".join(text.split()) for text in texts if text.strip()]
        found.setdefault(reading(str(name)), []).extend(sentences)
    return found
