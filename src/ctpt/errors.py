"""The errors that a user can cause. The command line prints them without a traceback."""


class CtptError(Exception):
    """Base of every error below."""


class InputError(CtptError, ValueError):
    """A setting, an argument or the content of a file is not valid."""


class MissingError(CtptError, FileNotFoundError):
    """A file or a folder is not where it should be."""


class ImageError(CtptError, OSError):
    """An image cannot be read."""


class NumericalError(CtptError, FloatingPointError):
    """A result is not finite, even in fp32."""
