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
    from ctpt.classifier import Classifier
    from ctpt.engine.options import extend_cfg
    from ctpt.errors import CtptError
    from ctpt.prediction import Prediction
    from ctpt.results.metrics import ece
    from ctpt.tuning.losses import atfd
    from ctpt.tuning.methods import Method, register_method

    __version__: str
else:
    # Imported on first use: torch takes seconds to load, and `ctpt --help` does not need it.
    _HOMES = {
        "Classifier": "ctpt.classifier",
        "CtptError": "ctpt.errors",
        "Method": "ctpt.tuning.methods",
        "Prediction": "ctpt.prediction",
        "atfd": "ctpt.tuning.losses",
        "ece": "ctpt.results.metrics",
        "extend_cfg": "ctpt.engine.options",
        "register_method": "ctpt.tuning.methods",
    }

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("ctpt")
        if name not in _HOMES:
            raise AttributeError(f"module 'ctpt' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
