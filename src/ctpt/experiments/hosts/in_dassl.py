"""Our place in Dassl's registries. Imported only where Dassl is the host."""

from functools import wraps
from typing import Any

import numpy as np
from dassl.config.defaults import _C as DEFAULTS
from dassl.data.datasets import DATASET_REGISTRY
from dassl.engine import TRAINER_REGISTRY, SimpleTrainer, TrainerX
from dassl.evaluation import EVALUATOR_REGISTRY, Classification
from torch import Tensor

from ctpt.calibration.scores import CALIBRATION, Scores, metric_lines
from ctpt.errors import NumericalError
from ctpt.experiments.hosts.fork_runs import note_ignored_options, save_test

__all__ = ["DEFAULTS", "TrainerX", "build_dataset", "offer_trainer"]


def offer_trainer(trainer: type) -> None:
    _offer(TRAINER_REGISTRY, trainer)


def _offer(registry: Any, ours: type) -> None:
    """Register `ours`, but let a fork's class of that name win, whichever is imported first."""
    if ours.__name__ in registry.registered_names():
        return
    registry.register(ours)
    register = registry._do_register

    def register_over_ours(name: str, theirs: type, force: bool = False) -> None:
        register(name, theirs, force or (name == ours.__name__ and registry.get(name) is ours))

    registry._do_register = register_over_ours


def build_dataset(cfg: Any) -> Any:
    name = cfg.DATASET.NAME
    return DATASET_REGISTRY.get(name)(cfg) if name in DATASET_REGISTRY.registered_names() else None


class Calibration(Classification):
    """Dassl's evaluator, plus calibration. `TEST.EVALUATOR Calibration` selects it.

    It also leaves the answers in the output folder, as a run that `ctpt report` reads.
    """

    dataset: Any = None  # the trainer's, which tells a test from a validation and names the files

    def __init__(self, cfg: Any, **options: Any) -> None:
        super().__init__(cfg, **options)
        self._log_probs: list[np.ndarray] = []

    def reset(self) -> None:
        super().reset()
        self._log_probs = []

    def process(self, mo: Tensor, gt: Tensor) -> None:
        """Logits [B, C] and labels [B], under Dassl's names."""
        super().process(mo, gt)
        log_probs = mo.detach().float().log_softmax(-1).cpu()
        if log_probs.isnan().any():
            raise NumericalError("The model's logits hold NaN or infinity.")
        self._log_probs.append(log_probs.numpy())

    def evaluate(self) -> dict[str, float]:
        log_probs, scores = np.concatenate(self._log_probs), Scores()
        scores.add(log_probs, self._y_true)
        results, metrics = super().evaluate(), scores.summary()
        print("\n".join(metric_lines(metrics, CALIBRATION)))
        results.update({name: metrics[name] for name in CALIBRATION if metrics[name] is not None})
        save_test(self.cfg, self.dataset, log_probs, self._y_true)
        return results


def _watch_forks_trainers() -> None:
    """Dassl has no hook for a plugin, but every trainer passes through this constructor."""
    construct = SimpleTrainer.__init__

    @wraps(construct)
    def watched(trainer: Any, cfg: Any) -> None:
        if not getattr(trainer, "applies_our_options", False):
            note_ignored_options(cfg, type(trainer).__name__)
        construct(trainer, cfg)
        if isinstance(trainer.evaluator, Calibration):
            trainer.evaluator.dataset = getattr(getattr(trainer, "dm", None), "dataset", None)

    SimpleTrainer.__init__ = watched


_offer(EVALUATOR_REGISTRY, Calibration)
_watch_forks_trainers()
