"""The prompts to study: a user's own, or OpenAI's 80."""

from collections.abc import Sequence
from pathlib import Path

from ctpt.errors import InputError
from ctpt.files import read_lines


def candidates(file: Path | None = None, given: Sequence[str] = ()) -> list[str]:
    """The prompts given and the file's lines, each once."""
    lines = read_lines(file.expanduser()) if file else []
    if file and not lines:
        raise InputError(f"{file} holds no prompts. Write one on each line.")
    for prompt in given:
        if prompt.lower().endswith(".txt"):
            raise InputError(f"{prompt!r} looks like a file. Give it as --prompts {prompt}")
    prompts = [*given, *lines] or openai_templates()
    return list(dict.fromkeys(prompts))


def openai_templates() -> list[str]:
    """Appendix A.3 prints 78 of them. It leaves out the two that end "in a video game"."""
    from open_clip import OPENAI_IMAGENET_TEMPLATES  # takes seconds to import

    return [template("{}") for template in OPENAI_IMAGENET_TEMPLATES]
