"""The base of trainers that learn a prompt. Dassl's own loop and scheduler are not used."""

import os
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from ctpt import ranks
from ctpt.checks import choose, integer, number
from ctpt.classifier import Classifier
from ctpt.errors import InputError, MissingError, OtherRunError, report_unreadable
from ctpt.experiments.evaluation import Answerer
from ctpt.experiments.finished import Fitted
from ctpt.experiments.identity import Settings, differences, image_hash, images_digest, upgraded
from ctpt.experiments.options import from_node
from ctpt.experiments.trainers.prompted import PromptedTrainer
from ctpt.images.cache import cache_folder
from ctpt.images.encoder import Encoder, raising
from ctpt.methods.settings import MAX_VIEWS
from ctpt.model.checkpoint import BEST, Checkpoint, latest_in
from ctpt.model.learned import LearnedPrompt, load_into
from ctpt.model.maple import Maple, maple_layout
from ctpt.model.prompted import PromptedClip, coop, seeded
from ctpt.model.prompts import Layout
from ctpt.model.weights import save_tensors
from ctpt.paths import is_file
from ctpt.split import Sample, Split
from ctpt.training.augment import Augment
from ctpt.training.batches import Batches
from ctpt.training.loop import Objective, fit
from ctpt.training.optim import Optim
from ctpt.training.pool import check_pool, pooled
from ctpt.training.saving import model_entries, save_epoch

_KEEP_THE_PROMPT = "That deletes its prompt; --eval-only --model-dir tests it on other images."


class LearningTrainer(PromptedTrainer):
    """Trains on the labelled train split, with cross-entropy - lambda * ATFD."""

    paper_lambda = 0.0
    _training: Settings | None = None  # once training has been set up

    def train(self) -> None:
        """Train, going on from the last saved epoch, and then test."""
        self.set_up_training()
        with ExitStack() as stack:
            try:
                running = self.running(self.test_split, self.cfg.TEST.SPLIT, trains=True)
                settings = stack.enter_context(running)
            except OtherRunError as error:
                raise OtherRunError(f"{error} {_KEEP_THE_PROMPT}") from None
            self._fit(settings)
            if self.cfg.TEST.NO_TEST:
                self.log("Finish training")
                report_unreadable(self.unreadable, self.log)
            else:
                self.evaluate(self.test_split, settings)

    def answerer(self) -> Answerer:
        classifier = self._classifier(self.require_learned())
        return Answerer(partial(classifier.stream, as_stored=self.data.is_benchmark))

    def method_settings(self) -> Settings:
        return self._training or super().method_settings()

    def fitted_on(self) -> Fitted:
        return self._fitted_on if self._training else super().fitted_on()

    def prepare(self, lam: float) -> tuple[Objective, Settings]:
        """The loss, and the settings that describe it and the training data."""
        self._train_split = self.readable(self.data.split("train"))
        return Objective(self.model, lam), {
            "trained_on": self.data.title,
            "shots": self.cfg.DATASET.NUM_SHOTS if self.cfg.DATASET.NUM_SHOTS > 0 else None,
            "train_images": len(self._train_split.samples),
            "train_hash": self.data.describe(self._train_split)["images_hash"],
            "train_files": self._record_use("training", self._train_split),
        }

    def epochs(self) -> list[list[Sample]]:
        """The samples of each epoch. The schedule starts again every `OPTIM.MAX_EPOCH`."""
        return [self._train_split.samples] * self.optim.max_epoch

    def set_up_training(self) -> None:
        if self._training:
            return
        cfg = self.cfg
        if cfg.OPTIM.get("STAGED_LR"):
            raise InputError("OPTIM.STAGED_LR does not apply: only the prompt is trained.")
        self.optim = from_node(Optim, cfg.OPTIM)
        augment = from_node(Augment, cfg.INPUT)
        augment = replace(augment, transforms=()) if cfg.INPUT.NO_TRANSFORM else augment
        size = integer("TRAIN_X.BATCH_SIZE", cfg.DATALOADER.TRAIN_X.BATCH_SIZE, 1)
        final = choose("final model", cfg.TEST.FINAL_MODEL, ["last_step", "best_val"])
        lam = self.paper_lambda if self.options.LAMBDA is None else self.options.LAMBDA
        self.model = self._starting_model()
        self._checkpoints = self.folder.path / self.model.folder_name
        self._resumed = self._resume_from()
        start = self._resumed or (self.learned and self.learned.checkpoint)
        if start and self.options.OVERWRITE and self.folder.holds(Path(start.path)):
            raise InputError(f"--overwrite would delete {start.path}. Choose another --output-dir.")
        self._fitted_on: Fitted = dict(start.extras.get("fitted_on", {})) if start else {}
        self._objective, training = self.prepare(number("lambda", lam, 0))
        self._val_split = self.readable(self.data.split("val")) if final == "best_val" else None
        if self._val_split:
            training["val_files"] = self._record_use("validation", self._val_split)
        self._optimiser = self.optim.optimiser(self.model.learner.parameters())
        self._augment, self._pool = augment, integer("POOL", self.options.POOL, 0, MAX_VIEWS)
        if self._pool:
            check_pool(self._pool, self._objective)
            training["pool"] = self._pool
        transform, views = augment.build(Encoder(self.backbone).maker), self._objective.views
        self._batches = Batches(transform, size, self.seed, views, self.data.is_benchmark)
        training |= {"layout": asdict(self.model.layout), "optim": asdict(self.optim)}
        training |= {"depth": self.model.depth} if isinstance(self.model, Maple) else {}
        training |= {"augment": asdict(augment), "batch_size": size, "final_model": final}
        training |= {"start": start and start.digest, "seed": self.seed}
        self._training = {"lam": float(lam), **training}

    def _record_use(self, use: str, split: Split) -> str:
        """Note that the labels of these images shape the prompt. Returns their content's hash."""
        hashes = [image_hash(path) for path, _ in split.samples]
        self._fitted_on[use] = sorted({*self._fitted_on.get(use, ()), *hashes})
        return images_digest(hashes)

    def _starting_model(self) -> PromptedClip:
        backbone, options, words = self.backbone, self.prompt_options, self.words
        if self.learned:
            return self.learned.bind(backbone, self.classnames)
        with seeded(backbone, self.seed):
            if self.family == "MaPLe":
                layout = maple_layout(options.N_CTX, words)
                if layout.words and not layout.initial_tokens(backbone.tokenizer):
                    raise InputError(f"CTX_INIT {words!r} has fewer than N_CTX tokens.")
                return Maple(backbone, self.classnames, layout, options.PROMPT_DEPTH)
            own = options.get("CSC", False) and not words
            length = backbone.tokenizer.context_length(words) or options.N_CTX
            layout = Layout(length, self.position, words, own)
            return coop(backbone, self.classnames, layout, meta_net=self.family == "CoCoOp")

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
        is_past = checkpoint.extras["epoch"] > self.optim.max_epoch
        if before["optim"]["name"] != self.optim.name or is_past:
            raise InputError(f"{path} has another optimiser, or is past OPTIM.MAX_EPOCH.")
        checkpoint.check_backbone(self.backbone)
        checkpoint.check_shapes(self.model.learner.state_dict())
        return checkpoint

    def _fit(self, settings: Settings) -> None:
        done, best = self._resume(settings)
        epochs, every = self.epochs(), self.cfg.TRAIN.PRINT_FREQ
        spare = 0 if self.device.type == "cpu" else (os.cpu_count() or 1) // ranks.count()
        workers = max(0, min(self.cfg.DATALOADER.NUM_WORKERS, spare))
        source, remaining = self._batches, list(enumerate(epochs))[done:]
        if self._pool:
            cache, workers = cache_folder(self.options.CACHE), 0
            source = pooled(source, epochs[done:], self.backbone, self._augment, self._pool, cache)
        batches = source.load(remaining, workers)
        for progress in fit(self._objective, self._optimiser, self.optim.rate, batches):
            if progress.ends_epoch or (every > 0 and progress.steps % every == 0):
                self.log(progress.line(len(epochs)))
            if progress.ends_epoch:
                best = self._end_epoch(progress.epoch + 1, best, settings)
        if self._val_split and is_file(self._checkpoints / BEST):
            self.log("Deploy the model with the best val performance")
            load_into(self.model, Checkpoint.read(self._checkpoints / BEST))
        self.learned = LearnedPrompt.of(self.model)

    def _resume(self, settings: Settings) -> tuple[int, float]:
        """Load the last saved state. Returns the epochs done, and the best val accuracy so far."""
        own = ranks.on_first(lambda: latest_in(self._checkpoints))
        checkpoint = Checkpoint.read(own) if own else self._resumed
        if checkpoint is None:
            return 0, -1.0
        saved = checkpoint.extras
        if not saved:
            raise InputError(f"{own} is another program's. Choose another --output-dir.")
        if own and (changes := differences(upgraded(saved["settings"], settings, False), settings)):
            raise self.folder.taken(f"a checkpoint with other settings ({'; '.join(changes)})")
        load_into(self.model, checkpoint)
        groups = self._optimiser.state_dict()["param_groups"]  # this run's hyperparameters
        self._optimiser.load_state_dict(saved["optimizer"] | {"param_groups": groups})
        self._objective.load_state(saved["objective"])
        self.log(f"Resuming after epoch {saved['epoch']}, from {checkpoint.path}")
        return saved["epoch"], saved["best_result"] if own else -1.0

    def _end_epoch(self, epoch: int, best: float, settings: Settings) -> float:
        """Validate and save. Returns the best val accuracy so far."""
        content = model_entries(self.model) | {"epoch": epoch, "settings": settings}
        content |= {"optimizer": self._optimiser.state_dict(), "objective": self._objective.state()}
        content |= {"fitted_on": self._fitted_on, "val_result": None}
        if self._val_split:
            content["val_result"] = result = self._accuracy(self._val_split.samples)
            self.log(f"val accuracy {result:.2f}")
            if result > best:
                best = result
                ranks.on_first(lambda: save_tensors(self._checkpoints / BEST, content))
        content["best_result"] = best
        keep_every = self.cfg.TRAIN.CHECKPOINT_FREQ
        ranks.on_first(lambda: save_epoch(self._checkpoints, content, keep_every))
        return best

    def _accuracy(self, samples: list[Sample]) -> float:
        """In percent. The ranks share the work."""
        share, classifier = ranks.share(samples), self._classifier(LearnedPrompt.of(self.model))
        answers = raising(classifier.stream([path for path, _ in share], self.data.is_benchmark))
        hits = sum(answer.index == label for answer, (_, label) in zip(answers, share, strict=True))
        return 100 * sum(ranks.gather(hits)) / len(samples)

    def _classifier(self, learned: LearnedPrompt) -> Classifier:
        cache = self.options.CACHE or False
        return Classifier(self.classnames, self.backbone, checkpoint=learned, cache=cache)
