"""The Python interface: class names and images in, calibrated probabilities out."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor

from ctpt import classifier_file
from ctpt.benchmarks import FINE_GRAINED, SHIFTS
from ctpt.calibration.calibrator import Calibrator
from ctpt.calibration.threshold import Threshold, find_threshold
from ctpt.checks import choose, switch
from ctpt.errors import ImageError, InputError
from ctpt.files import write_bytes
from ctpt.images.cache import cache_folder
from ctpt.images.decode import Images
from ctpt.images.encoder import Encoder, raising
from ctpt.images.loader import ReadAhead, may_be_live
from ctpt.labels import label_indices
from ctpt.methods.predictor import State
from ctpt.methods.registry import DEFAULT_METHOD, resolve
from ctpt.methods.settings import OPTIONS, Settings
from ctpt.methods.wording import Wording
from ctpt.model.backbone import Backbone, Origin
from ctpt.model.learned import LearnedPrompt
from ctpt.model.loaders import DEFAULT_BACKBONE, BackboneSource, load_backbone
from ctpt.pipeline import Pipeline, Recipe
from ctpt.prediction import Prediction, class_list

EMBEDDINGS_FORMAT = 1
_ARGUMENTS = {*OPTIONS, "method", "checkpoint", "other", "precision", "device", "seed", "cache"}

type PathLike = str | os.PathLike[str]


class Classifier:
    """A CLIP-like model that adapts to the images it is given. It cannot be changed once built.

    Args:
        classes: The class names. Underscores read as spaces, and names may repeat.
        backbone: A name of OpenAI's, open_clip's or transformers', a file, a folder, a live
            module, or the result of `load_backbone`.
        method: Such as `"ctpt"`, `"static"`, `"joint"` or `"ctpt+ecots"`. `None` is `"ctpt"`, but a
            checkpoint is then used as it was trained.
        prompt: A prefix, a template with `{}` for the name, a list of them for an ensemble, or a
            `.txt` file of them. `None` is the method's own, which is mostly `"a photo of a"`.
        checkpoint: A learned prompt in the place of `prompt`: a file, a training run's folder or a
            `LearnedPrompt`.
        other: Add a last class, "other", for images that belong to none of the classes.
        dataset: A benchmark's name, such as `"ImageNetA"`, for the settings published for it.
        precision: `"fp32"`, `"mixed"`, `"fp16"` or `"bf16"`. `"auto"` is fp16 on CUDA, else fp32.
        device: `"cpu"`, `"cuda"` or `"cuda:N"`. `"auto"` is CUDA where there is one.
        seed: With an image's pixels, it decides that image's random views.
        cache: Keep view features on disk: `True` for the default folder, or a folder.
        options: `lam`, `lr`, `augmix`, `steps`, `views`, `keep`, and the method's own.
    """

    def __init__(
        self,
        classes: Iterable[str],
        backbone: BackboneSource = DEFAULT_BACKBONE,
        method: str | None = None,
        prompt: PathLike | Sequence[Wording] | None = None,
        *,
        checkpoint: PathLike | LearnedPrompt | None = None,
        other: bool = False,
        dataset: str = "",
        precision: str = "auto",
        device: str | torch.device = "auto",
        seed: int = 0,
        cache: bool | PathLike = False,
        **options: Any,
    ) -> None:
        names, folder = class_list(classes), cache_folder(cache)
        if checkpoint is not None and resolve(prompt=prompt).prompt != resolve().prompt:
            raise InputError("A checkpoint takes the place of the prompt. Give one or the other.")
        learned = None if checkpoint is None else LearnedPrompt.given(checkpoint)
        if method is None:
            method = "zeroshot" if learned else DEFAULT_METHOD
            if learned and any(options.get(key) for key in ("lam", "lr", "steps")):
                raise InputError("To tune a checkpoint, name a method too, such as 'ctpt'.")
        dataset = dataset and choose("benchmark", dataset, (*FINE_GRAINED, *SHIFTS))
        settings = resolve(method, dataset, seed, prompt=prompt, **options)
        recipe = Recipe(names, settings, learned, switch("other", other))
        self._pipeline = Pipeline(load_backbone(backbone, device, precision), recipe, folder)

    def predict(self, images: Images) -> list[Prediction]:
        """One prediction for each image. A single image gives a list of one.

        For a stream or set method, the images of one call are one stream, or one set.
        """
        return raising(self.stream(ReadAhead(images)))

    def stream(self, images: Images, as_stored: bool = False) -> Iterator[Prediction | ImageError]:
        """Yield each prediction when it is ready, and an error for each unreadable image.

        `as_stored` ignores orientation, transparency and colour profiles, as the benchmarks do.
        """
        return self._pipeline.stream(images, as_stored)

    def answer(self, encoded: Iterable[Tensor | ImageError]) -> Iterator[Prediction | ImageError]:
        """As `stream`, for each image's view features [V, D] from `encoder`."""
        return self._pipeline.stream_encoded(encoded, may_be_live(encoded))

    def encode(self, images: Images) -> Tensor:
        """Unit view features [B, V, D], in fp32 on the CPU. View 0 is the centre crop."""
        features = self._encode(images)
        return F.normalize(features, dim=-1) if self._pipeline.raw_centre else features

    def log_probs(self, features: Tensor) -> Tensor:
        """View features [B, V, D], for any V, to log-probabilities [B, C], in fp32 on the CPU."""
        features = self._checked(features)
        if len(features) == 0:
            return features.new_empty(0, len(self.classes))
        return self._pipeline.answer(features, {}).log_probs

    def adapt(self, images: Images) -> Classifier:
        """A classifier that has learned from these unlabelled images, and answers new ones singly.

        It needs a stream or set method, such as `joint`, and also takes the result of `encode`.
        What an earlier `adapt` or `calibrate` learned is dropped.
        """
        if self._pipeline.predictor.method.recall is None:
            raise InputError(
                f"{self.settings.method} learns nothing from a set. Use the method joint."
            )
        state: State = {}
        fresh = self._pipeline.having(state=None, calibrator=None)
        fresh.answer(self._features(images), state)
        return _running(fresh.having(state=state))

    def calibrate(self, images: Images, labels: Iterable[str | int]) -> Classifier:
        """A classifier with the same answers, and confidences that are fitted on these labels.

        `labels` are names or indices. `images` may be the result of `encode`.
        """
        truth, plain = label_indices(labels, self.classes), self._pipeline.having(calibrator=None)
        features = self._features(images)
        if len(features) != len(truth):
            raise InputError(f"There are {len(features):,} images, but {len(truth):,} labels.")
        calibrator = Calibrator.fit(plain.answer(features, {}).log_probs, truth)
        return _running(plain.having(calibrator=calibrator))

    def threshold(self, accuracy: float) -> Threshold:
        """The confidence above which answers have this accuracy, by the labels of `calibrate`."""
        if (calibrator := self._pipeline.recipe.calibrator) is None:
            raise InputError("A threshold rests on labels. Call calibrate(images, labels) first.")
        return find_threshold(calibrator.confidence, calibrator.correct, accuracy)

    def with_classes(self, classes: Iterable[str]) -> Classifier:
        """For other names, on the same weights, without what `adapt` and `calibrate` learned."""
        own = self._pipeline
        recipe = replace(own.recipe, classes=class_list(classes), state=None, calibrator=None)
        return _running(Pipeline(own.backbone, recipe, own.cache))

    def save(self, path: PathLike) -> None:
        """Write all but the backbone's weights to one file, which `ctpt.load` reads."""
        classifier_file.write(Path(path).expanduser(), self._pipeline.recipe, self.backbone)

    def describe(self) -> dict[str, Any]:
        """All that decides the answers, as plain data."""
        about = classifier_file.describe(self._pipeline.recipe, self.backbone)
        return about | {"precision": self.backbone.hardware.precision}

    def class_embeddings(self) -> Tensor:
        """[C, D], for a method that gives all images the same ones, such as `static`.

        The logits of a unit image feature are `logit_scale * feature @ class_embeddings().T`.
        """
        own = self._pipeline
        if own.predictor.per_image or own.predictor.method.readout:
            raise InputError("These class embeddings depend on the image. Use the method static.")
        if own.encoder.backbone.image_prompts:
            raise InputError("MaPLe's class embeddings need its image prompts too. Use save.")
        if own.recipe.other or own.recipe.calibrator:
            raise InputError("Class embeddings cannot hold 'other' or a calibration. Use save.")
        exact = own if own.backbone.hardware.dtype == torch.float32 else own.in_fp32
        return exact.predictor.class_features().mean(0)[0].cpu()

    def save_embeddings(self, path: PathLike) -> None:
        """Write `class_embeddings` and `logit_scale` as safetensors, with the class names."""
        tensors = {
            "embeddings": self.class_embeddings(),
            "logit_scale": torch.tensor(self.logit_scale, dtype=torch.float32),
        }
        about = {"format": EMBEDDINGS_FORMAT, "classes": self.classes, "weights": self.weights}
        learned = self._pipeline.recipe.learned
        settings = self.settings.describe() | (learned.describe() if learned else {})
        about |= {"backbone": self.backbone.name, "settings": settings}
        metadata = {key: json.dumps(value) for key, value in about.items()}
        write_bytes(Path(path).expanduser(), save(tensors, metadata))

    @property
    def classes(self) -> list[str]:
        return self._pipeline.recipe.names

    @property
    def settings(self) -> Settings:
        return self._pipeline.recipe.settings

    @property
    def backbone(self) -> Backbone:
        return self._pipeline.backbone

    @property
    def encoder(self) -> Encoder:
        return self._pipeline.encoder

    @property
    def scope(self) -> str:
        """Whether an answer depends on its `"image"` alone, on a `"stream"` or on a `"set"`."""
        return self._pipeline.scope

    @property
    def logit_scale(self) -> float:
        return self.backbone.logit_scale

    @property
    def weights(self) -> str:
        """The backbone's fingerprint."""
        return self.backbone.fingerprint

    def __setattr__(self, name: str, value: object) -> None:
        if name in _ARGUMENTS or isinstance(getattr(Classifier, name, None), property):
            way = "with_classes(names)" if name == "classes" else "a new Classifier on its backbone"
            raise InputError(f"A classifier's {name} cannot be assigned. Use {way}.")
        super().__setattr__(name, value)

    def __copy__(self) -> Classifier:
        return _running(self._pipeline)

    def __deepcopy__(self, _: object) -> Classifier:
        return _running(self._pipeline)  # which never changes

    def __reduce__(self) -> tuple[Any, ...]:
        """Packed weights cannot be pickled, so the other process loads the backbone itself."""
        own, hardware = self._pipeline, self.backbone.hardware
        backbone = (own.backbone.origin, self.weights, str(hardware.device), hardware.precision)
        return _unpickled, (backbone, own.recipe, own.cache)

    def _encode(self, images: Images) -> Tensor:
        batches = self.encoder.batches(ReadAhead(images))
        rows = [torch.stack(raising(batch)) for batch in batches]
        none = torch.empty(0, self.settings.views, self.backbone.dimension, dtype=torch.float32)
        return torch.cat([none, *rows])

    def _features(self, given: Any) -> Tensor:
        """Of images, unless these are unit features already."""
        is_float = isinstance(given, Tensor) and given.is_floating_point() and given.ndim == 3
        are_unit = is_float and (given.float().norm(dim=-1) - 1).abs().le(0.01).all()
        features = self._checked(given) if are_unit else self._encode(given)
        if len(features) == 0:
            raise InputError("At least one image is needed.")
        return features

    def _checked(self, features: Any) -> Tensor:
        features, dimension = torch.as_tensor(features).detach(), self.backbone.dimension
        if features.ndim != 3 or features.shape[1] == 0 or features.shape[2] != dimension:
            raise InputError(
                f"features must be [images, views, {dimension}], got {list(features.shape)}."
            )
        if not features.isfinite().all():
            raise InputError("features hold NaN or infinity.")
        if self._pipeline.raw_centre:
            raise InputError("A meta-net that reads raw features needs the images. Use predict.")
        with self.backbone.hardware.isolated():
            return F.normalize(features.float(), dim=-1)


def load(
    path: PathLike,
    backbone: BackboneSource | None = None,
    *,
    precision: str = "auto",
    device: str | torch.device = "auto",
    cache: bool | PathLike = False,
) -> Classifier:
    """Read a file from `Classifier.save`. Give `backbone` if it has moved, or was a live module."""
    saved = classifier_file.read(Path(path).expanduser())
    if (source := saved.backbone if backbone is None else backbone) is None:
        raise InputError(f"{path} was made with a live module. Give that as the backbone.")
    loaded = _same_weights(load_backbone(source, device, precision), saved.weights)
    return _running(Pipeline(loaded, saved.recipe, cache_folder(cache)))


def _running(pipeline: Pipeline) -> Classifier:
    classifier = Classifier.__new__(Classifier)
    classifier._pipeline = pipeline
    return classifier


def _same_weights(backbone: Backbone, fingerprint: str) -> Backbone:
    if backbone.fingerprint != fingerprint:
        raise InputError(
            f"This classifier was made with the weights {fingerprint}, but {backbone.name} has "
            f"{backbone.fingerprint}. Give the backbone that it was made with."
        )
    return backbone


def _unpickled(backbone: tuple[Any, ...], recipe: Recipe, cache: Path | None) -> Classifier:
    return _running(Pipeline(_reloaded(*backbone), recipe, cache))


@lru_cache(maxsize=1)  # a pool of processes unpickles the classifier for every task
def _reloaded(origin: Origin, fingerprint: str, device: str, precision: str) -> Backbone:
    backbone = load_backbone(origin.source, device, precision, origin.tokenizer)
    return _same_weights(backbone, fingerprint)
