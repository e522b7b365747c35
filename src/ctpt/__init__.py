"""Calibrated test-time prompt tuning for CLIP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from ctpt.calibration.metrics import ece
    from ctpt.classifier import Classifier, load
    from ctpt.errors import CtptError
    from ctpt.experiments.external import save_run
    from ctpt.experiments.options import extend_cfg
    from ctpt.methods.evidence import Evidence
    from ctpt.methods.losses import atfd
    from ctpt.methods.method import Method, Tunable
    from ctpt.methods.promptalign import PromptAlign
    from ctpt.methods.registry import register_method
    from ctpt.model.loaders import load_backbone
    from ctpt.prediction import Prediction
    from ctpt.training.swap import SwapPrompt

    __version__: str
else:
    # Imported on first use: torch takes seconds to load, and `ctpt --help` does not need it.
    _HOMES = {
        "Classifier": "ctpt.classifier",
        "CtptError": "ctpt.errors",
        "Evidence": "ctpt.methods.evidence",
        "Method": "ctpt.methods.method",
        "Prediction": "ctpt.prediction",
        "PromptAlign": "ctpt.methods.promptalign",
        "SwapPrompt": "ctpt.training.swap",
        "Tunable": "ctpt.methods.method",
        "atfd": "ctpt.methods.losses",
        "ece": "ctpt.calibration.metrics",
        "extend_cfg": "ctpt.experiments.options",
        "load": "ctpt.classifier",
        "load_backbone": "ctpt.model.loaders",
        "register_method": "ctpt.methods.registry",
        "save_run": "ctpt.experiments.external",
    }

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("ctpt")
        if name not in _HOMES:
            raise AttributeError(f"module 'ctpt' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
