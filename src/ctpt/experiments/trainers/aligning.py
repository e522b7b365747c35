"""The base of trainers that tune MaPLe's prompts for each image."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from ctpt.errors import MissingError
from ctpt.experiments.evaluation import Predictor
from ctpt.experiments.trainers.prompted import PromptedTrainer, from_node
from ctpt.methods.promptalign import Align, Aligner, default_lr
from ctpt.methods.settings import Settings
from ctpt.methods.source_statistics import Statistics, default_path
from ctpt.model.prompted import Maple

_ARGUMENTS = ("LR", "AUGMIX", "STEPS", "VIEWS", "KEEP")


class AligningTrainer(PromptedTrainer):
    family, node = "MaPLe", "MAPLE"
    model: Maple

    def method_settings(self) -> dict[str, Any]:
        """This is asked first, so all is read and checked before the folder is claimed."""
        trained = super().method_settings()
        settings, align = self._tuning(), from_node(Align, self.options.ALIGN)
        align.check(self.model.blocks)
        source = self._statistics() if align.weight and settings.steps else None
        self._aligner = Aligner(self.model, settings, align, source)
        own = {k: v for k, v in asdict(settings).items() if k not in ("method", "prompt")}
        return trained | own | {"align": asdict(align), "statistics": source and source.digest}

    def predictor(self) -> Predictor:
        return partial(self._aligner.predict, as_stored=self.data.is_benchmark)

    def _tuning(self) -> Settings:
        given: dict[str, Any] = {"lr": default_lr(self.data.name), "augmix": False}
        given |= {
            key.lower(): self.options[key] for key in _ARGUMENTS if self.options[key] is not None
        }
        lam, dataset = self.options.LAMBDA, self.data.name
        return Settings.resolve("ctpt", lam=lam, seed=self.seed, dataset=dataset, **given)

    def _statistics(self) -> Statistics:
        checkpoint, given = self.require_checkpoint(), self.options.ALIGN.STATS
        path = Path(given).expanduser() if given else default_path(checkpoint)
        if not path.is_file():
            raise MissingError(
                f"No source statistics at {path}. Compute them with `ctpt stats`, or give the "
                "authors' *_means.pt as TRAINER.CTPT.ALIGN.STATS."
            )
        statistics = Statistics.read(path, self.model)
        if statistics.source.get("checkpoint", checkpoint.digest) != checkpoint.digest:
            print(f"Note: {path} was computed with other prompts than {checkpoint.path}.")
        return statistics
