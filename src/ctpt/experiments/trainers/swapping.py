"""The base of trainers that learn a prompt from the test images, without their labels."""

from dataclasses import asdict
from functools import partial
from typing import Any

from ctpt.errors import InputError
from ctpt.experiments.evaluation import Predictor
from ctpt.experiments.trainers.learning import LearningTrainer
from ctpt.experiments.trainers.prompted import from_node
from ctpt.methods.settings import Settings
from ctpt.model.prompts import build_prompt
from ctpt.split import Sample
from ctpt.training.loop import Objective
from ctpt.training.swap import Stream, Swap, SwapObjective


class SwappingTrainer(LearningTrainer):
    reads_prompt = True
    _stream: Stream | None = None

    def prepare(self, lam: float) -> tuple[Objective, dict[str, Any]]:
        if self.cfg.TEST.FINAL_MODEL != "last_step":
            raise InputError("SwapPrompt reads no labels, so TEST.FINAL_MODEL must be last_step.")
        swap = from_node(Swap, self.options.SWAP)
        given = {} if self.options.PROMPT is None else {"prompt": self.options.PROMPT}
        texts = Settings.resolve("zeroshot", **given).prompt
        self._prompts = [build_prompt(text, self.classnames) for text in texts]
        self._swapping = SwapObjective(self.model, lam, swap, self.optim.max_epoch)
        return self._swapping, {"prompt": texts, "swap": asdict(swap)}

    def epochs(self) -> list[list[Sample]]:
        paths, strict = [sample.path for sample in self.test_split.samples], self.data.is_benchmark
        self.log(f"Labelling {len(paths):,} images with zero-shot CLIP")
        swap = self._swapping.swap
        self._stream = stream = Stream(self.model, paths, self._prompts, swap, self.seed, strict)
        if strict and stream.unreadable:
            raise stream.unreadable[0]
        rounds = [stream.selection(index) for index in range(stream.rounds)]
        covered = len({label for _, label in rounds[-1]})
        self.log(f"Training on {len(rounds[-1]):,} of them, in {covered:,} predicted classes")
        return [samples for samples in rounds for _ in range(self.optim.max_epoch)]

    def predictor(self) -> Predictor:
        if self._stream is None:  # a saved prompt is being tested
            return super().predictor()
        return partial(self._stream.predict, self._swapping.history)
