"""The prompts to study: a user's own, or OpenAI's 80."""

from collections.abc import Sequence
from pathlib import Path

from ctpt.errors import InputError
from ctpt.methods.templates import openai_templates
from ctpt.methods.wording import prompt_lines


def candidates(file: Path | None = None, given: Sequence[str] = ()) -> list[str]:
    """The prompts given and the file's lines, each once."""
    lines = prompt_lines(file.expanduser()) if file else []
    for prompt in given:
        if prompt.lower().endswith(".txt"):
            raise InputError(f"{prompt!r} looks like a file. Give it as --prompts {prompt}")
    prompts = [*given, *lines] or openai_templates()
    return list(dict.fromkeys(prompts))
