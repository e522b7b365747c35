"""The errors that a user can cause. The command line prints them without a traceback."""

from collections.abc import Callable, Iterable


class CtptError(Exception):
    """Base of every error below."""


class InputError(CtptError, ValueError):
    """A setting, an argument or the content of a file is not valid."""


class OtherRunError(InputError):
    """An output folder holds another run than the one that was asked for."""


class MissingError(CtptError, FileNotFoundError):
    """A file or a folder is not where it should be."""


class ImageError(CtptError, OSError):
    """An image cannot be read."""


class PassedOverError(ImageError):
    """The work is done and saved, but without some images that could not be read."""


class NumericalError(CtptError, FloatingPointError):
    """A result is not finite, even in fp32."""


def report_unreadable(messages: Iterable[str], log: Callable[[str], object]) -> None:
    """Name the images that were passed over, if any, once the work is saved."""
    if distinct := list(dict.fromkeys(messages)):
        log("\n".join(distinct))
        raise PassedOverError(f"Unreadable images, left out of the results: {len(distinct):,}.")
