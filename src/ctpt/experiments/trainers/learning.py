"""The base of trainers that learn a prompt. Dassl's own loop and scheduler are not used."""

import os
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ctpt import ranks
from ctpt.checks import choose, integer, number
from ctpt.errors import InputError, MissingError
from ctpt.experiments.evaluation import Predictor
from ctpt.experiments.trainers.prompted import PromptedTrainer, from_node
from ctpt.model.checkpoint import BEST, Checkpoint, latest_in
from ctpt.model.learned import load_into
from ctpt.model.openai import tokenize
from ctpt.model.prompted import Maple, PromptedClip, coop, maple_layout
from ctpt.model.prompts import Layout
from ctpt.split import Sample, Split
from ctpt.training.augment import Augment
from ctpt.training.batches import Batches
from ctpt.training.loop import Objective, Progress, fit
from ctpt.training.optim import Optim
from ctpt.training.predict import accuracy, predict
from ctpt.training.saving import model_entries, save, save_epoch


class LearningTrainer(PromptedTrainer):
    """Trains on the labelled train split, with cross-entropy - lambda * ATFD."""

    paper_lambda = 0.0
    _training: dict[str, Any] | None = None  # the settings, once training has been set up

    def train(self) -> None:
        """Train, going on from the last saved epoch, and then test."""
        self._set_up()
        with self.running(self.test_split, self.cfg.TEST.SPLIT) as settings:
            self._fit(settings)
            if self.cfg.TEST.NO_TEST:
                self.log("Finish training")
            else:
                self.evaluate(self.test_split, settings)

    def predictor(self) -> Predictor:
        return partial(predict, self.model, as_stored=self.data.is_benchmark)

    def method_settings(self) -> dict[str, Any]:
        return self._training or super().method_settings()

    def prepare(self, lam: float) -> tuple[Objective, dict[str, Any]]:
        """The loss, and the settings that describe it and the training data."""
        self._train_split = self.data.split("train")
        trained_on = {
            "trained_on": self.data.title,
            "shots": self.cfg.DATASET.NUM_SHOTS if self.cfg.DATASET.NUM_SHOTS > 0 else None,
            "train_images": len(self._train_split.samples),
            "train_hash": self.data.describe(self._train_split)["images_hash"],
        }
        return Objective(self.model, lam), trained_on

    def epochs(self) -> list[list[Sample]]:
        """The samples of each epoch. The schedule starts again every `OPTIM.MAX_EPOCH`."""
        tested = {path for path, _ in self.test_split.samples}
        for use, split in (("trained on", self._train_split), ("validated on", self._val_split)):
            if split and (seen := sum(path in tested for path, _ in split.samples)):
                self.log(f"Note: {seen:,} of the {len(tested):,} test images are also {use}.")
        return [self._train_split.samples] * self.optim.max_epoch

    def _set_up(self) -> None:
        """Check every option, before any long work."""
        cfg = self.cfg
        if cfg.OPTIM.get("STAGED_LR"):
            raise InputError("OPTIM.STAGED_LR does not apply: only the prompt is trained.")
        self.optim = from_node(Optim, cfg.OPTIM)
        augment = from_node(Augment, cfg.INPUT)
        augment = replace(augment, transforms=()) if cfg.INPUT.NO_TRANSFORM else augment
        size = integer("TRAIN_X.BATCH_SIZE", cfg.DATALOADER.TRAIN_X.BATCH_SIZE, 1)
        final = choose("final model", cfg.TEST.FINAL_MODEL, ["last_step", "best_val"])
        lam = self.paper_lambda if self.options.LAMBDA is None else self.options.LAMBDA
        if self.checkpoint is None:
            with self.hardware.isolated(), torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(self.seed)
                self.model = self._new_model()
        self._objective, described = self.prepare(number("lambda", lam, 0))
        self._val_split: Split | None = self.data.split("val") if final == "best_val" else None
        self._optimiser = self.optim.optimiser(self.model.learner.parameters())
        transform, views = augment.build(self.clip.resolution), self._objective.views
        self._batches = Batches(transform, size, self.seed, views, self.data.is_benchmark)
        self._checkpoints = self.folder.path / self.model.folder_name
        self._resumed = self._resume_from()
        start = self._resumed or self.checkpoint
        self._training = {**self.identity, "lam": float(lam), **described}
        self._training |= {"layout": asdict(self.model.layout), "optim": asdict(self.optim)}
        self._training |= {"depth": self.model.depth} if isinstance(self.model, Maple) else {}
        self._training |= {"augment": asdict(augment), "batch_size": size, "final_model": final}
        self._training |= {"start": start and start.digest, "seed": self.seed}

    def _new_model(self) -> PromptedClip:
        options, words = self.prompt_options, self.words
        if self.family == "MaPLe":
            layout = maple_layout(options.N_CTX, words)
            if layout.words and len(tokenize(words)) < layout.length:
                raise InputError(f"CTX_INIT {words!r} has fewer than N_CTX tokens.")
            return Maple(self.clip, self.classnames, layout, options.PROMPT_DEPTH)
        own = options.get("CSC", False) and not words
        layout = Layout(len(words.split()) or options.N_CTX, self.position, words, own)
        return coop(self.clip, self.classnames, layout, meta_net=self.family == "CoCoOp")

    def _resume_from(self) -> Checkpoint | None:
        """The last epoch of the other run that `RESUME` names."""
        folder = Path(self.cfg.RESUME).expanduser() / self.model.folder_name
        if not self.cfg.RESUME or folder.resolve() == self._checkpoints.resolve():
            return None
        if (path := latest_in(folder)) is None:
            raise MissingError(f"There is no checkpoint to resume from in {folder}.")
        checkpoint = Checkpoint.read(path)
        before = checkpoint.extras.get("settings")
        if not before or before["trainer"] != type(self).__name__:
            raise InputError(f"{path} is another trainer's. Start from it with --model-dir.")
        if (
            before["optim"]["name"] != self.optim.name
            or checkpoint.extras["epoch"] > self.optim.max_epoch
        ):
            raise InputError(f"{path} has another optimiser, or is past OPTIM.MAX_EPOCH.")
        checkpoint.check_backbone(self.identity["backbone"], self.identity["weights"])
        checkpoint.check_shapes(self.model.learner.state_dict())
        return checkpoint

    def _fit(self, settings: dict[str, Any]) -> None:
        done, best = self._resume()
        epochs, every = self.epochs(), self.cfg.TRAIN.PRINT_FREQ
        for progress in self._steps(epochs, done):
            if progress.ends_epoch or (every > 0 and progress.steps % every == 0):
                self.log(_progress_line(progress, len(epochs)))
            if progress.ends_epoch:
                best = self._end_epoch(progress.epoch + 1, best, settings)
        if self._val_split and (self._checkpoints / BEST).is_file():
            self.log("Deploy the model with the best val performance")
            self.restore(Checkpoint.read(self._checkpoints / BEST))

    def _steps(self, epochs: list[list[Sample]], done: int) -> Iterator[Progress]:
        spare = 0 if self.device.type == "cpu" else (os.cpu_count() or 1) // ranks.count()
        workers = max(0, min(self.cfg.DATALOADER.NUM_WORKERS, spare))
        batches = self._batches.load(list(enumerate(epochs))[done:], workers)
        period = self.optim.max_epoch
        return fit(self._objective, self._optimiser, lambda e: self.optim.rate(e % period), batches)

    def _resume(self) -> tuple[int, float]:
        """Load the last saved state. Returns the epochs done, and the best val accuracy so far."""
        own = ranks.on_first(lambda: latest_in(self._checkpoints))
        checkpoint = Checkpoint.read(own) if own else self._resumed
        if checkpoint is None:
            return 0, -1.0
        saved = checkpoint.extras
        if not saved:
            raise InputError(f"{own} is another program's. Choose another --output-dir.")
        load_into(self.model.learner, checkpoint, self.classnames)
        groups = self._optimiser.state_dict()["param_groups"]  # this run's hyperparameters
        self._optimiser.load_state_dict(saved["optimizer"] | {"param_groups": groups})
        self._objective.load_state(saved["objective"])
        self.log(f"Resuming after epoch {saved['epoch']}, from {checkpoint.path}")
        return saved["epoch"], saved["best_result"] if own else -1.0

    def _end_epoch(self, epoch: int, best: float, settings: dict[str, Any]) -> float:
        """Validate and save. Returns the best val accuracy so far."""
        content = model_entries(self.model) | {"epoch": epoch, "settings": settings}
        content |= {"optimizer": self._optimiser.state_dict(), "objective": self._objective.state()}
        content["val_result"] = None
        if self._val_split:
            result = accuracy(self.model, self._val_split.samples, self.data.is_benchmark)
            self.log(f"val accuracy {result:.2f}")
            content["val_result"] = result
            if result > best:
                best = result
                ranks.on_first(lambda: save(self._checkpoints / BEST, content))
        content["best_result"] = best
        keep_every = self.cfg.TRAIN.CHECKPOINT_FREQ
        ranks.on_first(lambda: save_epoch(self._checkpoints, content, keep_every))
        return best


def _progress_line(progress: Progress, epochs: int) -> str:
    return (
        f"epoch [{progress.epoch + 1}/{epochs}] batch [{progress.steps}] loss {progress.loss:.4f} "
        f"acc {100 * progress.accuracy:.2f} atfd {progress.atfd:.4f} lr {progress.rate:.4e}"
    )
