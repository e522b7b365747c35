"""Calibrated test-time prompt tuning for CLIP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "Classifier",
    "CtptError",
    "Method",
    "Prediction",
    "atfd",
    "ece",
    "extend_cfg",
    "register_method",
]

if TYPE_CHECKING:
    from ctpt.calibration.metrics import ece
    from ctpt.classifier import Classifier
    from ctpt.errors import CtptError
    from ctpt.experiments.options import extend_cfg
    from ctpt.methods.losses import atfd
    from ctpt.methods.registry import Method, register_method
    from ctpt.prediction import Prediction

    __version__: str
else:
    # Imported on first use: torch takes seconds to load, and `ctpt --help` does not need it.
    _HOMES = {
        "Classifier": "ctpt.classifier",
        "CtptError": "ctpt.errors",
        "Method": "ctpt.methods.registry",
        "Prediction": "ctpt.prediction",
        "atfd": "ctpt.methods.losses",
        "ece": "ctpt.calibration.metrics",
        "extend_cfg": "ctpt.experiments.options",
        "register_method": "ctpt.methods.registry",
    }

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("ctpt")
        if name not in _HOMES:
            raise AttributeError(f"module 'ctpt' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
