"""Class names, as people list them and as data sets code them."""

from ctpt.names.lists import class_names
from ctpt.names.text import reading

__all__ = ["class_names", "reading"]
