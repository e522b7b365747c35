"""Calibrated test-time prompt tuning for CLIP."""

from importlib import metadata

# Torch takes seconds to load, and `ctpt --help` does not need it.
lazy from ctpt.calibration.metrics import ece
lazy from ctpt.classifier import Classifier, load
lazy from ctpt.errors import CtptError
lazy from ctpt.experiments.external import save_run
lazy from ctpt.experiments.options import extend_cfg
lazy from ctpt.methods.evidence import Evidence
lazy from ctpt.methods.losses import atfd
lazy from ctpt.methods.method import Method, Tunable
lazy from ctpt.methods.promptalign import PromptAlign
lazy from ctpt.methods.registry import register_method
lazy from ctpt.model.loaders import load_backbone
lazy from ctpt.prediction import Prediction
lazy from ctpt.training.swap import SwapPrompt

__all__ = [
    "Classifier",
    "CtptError",
    "Evidence",
    "Method",
    "Prediction",
    "PromptAlign",
    "SwapPrompt",
    "Tunable",
    "atfd",
    "ece",
    "extend_cfg",
    "load",
    "load_backbone",
    "register_method",
    "save_run",
]

__version__ = metadata.version("ctpt")
