"""Importing this registers every trainer, its options and our data sets with the host."""

import ctpt.datasets  # noqa: F401

from .ctpt import CTPT
from .tpt import TPT
from .zeroshot import ZeroShot

__all__ = ["CTPT", "TPT", "ZeroShot"]
