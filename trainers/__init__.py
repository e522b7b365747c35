"""Importing this registers every trainer, its options and our data sets with the host."""

import ctpt.datasets  # noqa: F401

from .cocoop_ctpt import CoCoOpCTPT
from .coop_ctpt import CoOpCTPT
from .ctpt import CTPT
from .maple_ctpt import MaPLeCTPT
from .promptalign_ctpt import PromptAlignCTPT
from .successors import ATPT, MTA, OTPT, RTPT, TPS, ZERO, CoTS, ECoTS, SaLS, Static
from .swapprompt import SwapPrompt
from .tpt import TPT
from .transductive import OGA, TDA, Joint, StatA, TransCLIP
from .zeroshot import ZeroShot

__all__ = [
    "ATPT",
    "CTPT",
    "MTA",
    "OGA",
    "OTPT",
    "RTPT",
    "TDA",
    "TPS",
    "TPT",
    "ZERO",
    "CoCoOpCTPT",
    "CoOpCTPT",
    "CoTS",
    "ECoTS",
    "Joint",
    "MaPLeCTPT",
    "PromptAlignCTPT",
    "SaLS",
    "StatA",
    "Static",
    "SwapPrompt",
    "TransCLIP",
    "ZeroShot",
]
