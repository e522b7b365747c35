"""The base of trainers that tune MaPLe's prompts for each image."""

from dataclasses import asdict
from functools import partial

from ctpt.experiments.evaluation import Answerer
from ctpt.experiments.identity import Settings
from ctpt.experiments.options import from_node, given_options
from ctpt.experiments.trainers.prompted import PromptedTrainer
from ctpt.methods.alignment import Align
from ctpt.methods.promptalign import PromptAlign


class AligningTrainer(PromptedTrainer):
    family, node = "MaPLe", "MAPLE"

    def method_settings(self) -> Settings:
        """This is asked first, so all is read and checked before the folder is claimed."""
        trained = super().method_settings()
        self._method = PromptAlign(
            self.classnames,
            self.backbone,
            checkpoint=self.require_learned(),
            statistics=self.options.ALIGN.STATS or None,
            align=asdict(from_node(Align, self.options.ALIGN)),
            dataset=self.data.name,
            seed=self.seed,
            **given_options(self.options),
        )
        return trained | self._method.describe()

    def answerer(self) -> Answerer:
        return Answerer(partial(self._method.stream, as_stored=self.data.is_benchmark))
