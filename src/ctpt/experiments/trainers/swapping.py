"""The base of trainers that learn a prompt from the test images, without their labels."""

from ctpt.classifier import Classifier
from ctpt.errors import InputError
from ctpt.experiments.evaluation import Answerer
from ctpt.experiments.identity import Settings, image_hash, images_digest
from ctpt.experiments.options import from_node
from ctpt.experiments.trainers.learning import LearningTrainer
from ctpt.methods.registry import resolve
from ctpt.split import Sample
from ctpt.training.loop import Objective
from ctpt.training.pseudo_labels import PseudoLabels
from ctpt.training.swap_objective import Swap, SwapObjective


class SwappingTrainer(LearningTrainer):
    reads_prompt = True
    _labels: PseudoLabels | None = None

    def prepare(self, lam: float) -> tuple[Objective, Settings]:
        if self.cfg.TEST.FINAL_MODEL != "last_step":
            raise InputError("SwapPrompt reads no labels, so TEST.FINAL_MODEL must be last_step.")
        swap, cache = from_node(Swap, self.options.SWAP), self.options.CACHE or False
        prompt = resolve("zeroshot", self.data.name, prompt=self.options.PROMPT).prompt
        self._labeller = Classifier(self.classnames, self.backbone, "zeroshot", prompt, cache=cache)
        self._paths = sorted({sample.path for sample in self.test_split.samples})
        self._swapping = SwapObjective(self.model, lam, swap, self.optim.max_epoch)
        return self._swapping, {
            "prompt": self._labeller.settings.prompt,
            "swap": swap.describe(),
            "adapted_files": images_digest(map(image_hash, self._paths)),
        }

    def epochs(self) -> list[list[Sample]]:
        self.log(f"Labelling {len(self._paths):,} images with zero-shot CLIP")
        swap, strict = self._swapping.swap, self.data.is_benchmark
        self._labels = PseudoLabels(self._labeller, self._paths, swap, self.seed, strict)
        if strict and self._labels.unreadable:
            raise self._labels.unreadable[0]
        rounds = self._labels.selections()
        covered = len({label for _, label in rounds[-1]})
        self.log(f"Training on {len(rounds[-1]):,} of them, in {covered:,} predicted classes")
        return swap.epochs(rounds, self.optim.max_epoch, len(self._paths))

    def answerer(self) -> Answerer:
        if self._labels is None:  # a saved prompt is being tested
            return super().answerer()
        answers = self._labels.predictions(self.model, self._swapping.history)
        by_path = dict(zip(self._paths, answers, strict=True))
        return Answerer(lambda paths: (by_path[path] for path in paths))
