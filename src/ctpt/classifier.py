"""The Python interface: class names and images in, calibrated probabilities out."""

import copy
import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor

from ctpt.benchmarks import FINE_GRAINED, SHIFTS
from ctpt.checks import choose
from ctpt.errors import ImageError, InputError
from ctpt.files import write_bytes
from ctpt.images.cache import cache_folder
from ctpt.images.decode import Images
from ctpt.images.encoder import Encoder, map_readable, raising
from ctpt.images.loader import ReadAhead
from ctpt.images.views import ViewPlan
from ctpt.methods.predictor import Predictor, State, written_prompts
from ctpt.methods.registry import DEFAULT_METHOD, resolve
from ctpt.methods.settings import OPTIONS, PHOTO, Settings, read_prompts
from ctpt.model.backbone import Backbone
from ctpt.model.learned import LearnedPrompt
from ctpt.model.loaders import DEFAULT_BACKBONE, BackboneSource, load_backbone
from ctpt.model.overflow import redo_overflows
from ctpt.model.prompts import Prompt
from ctpt.prediction import Prediction, class_list, from_log_probs

EMBEDDINGS_FORMAT = 1
_ARGUMENTS = {*OPTIONS, "method", "checkpoint", "precision", "device", "seed", "cache"}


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
        dataset: A benchmark's name, such as `"ImageNetA"`, for the settings published for it.
        precision: `"fp32"`, `"fp16"` or `"bf16"`. `"auto"` is fp16 on CUDA and fp32 on a CPU.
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
        prompt: str | os.PathLike[str] | Sequence[str] | None = None,
        *,
        checkpoint: str | os.PathLike[str] | LearnedPrompt | None = None,
        dataset: str = "",
        precision: str = "auto",
        device: str | torch.device = "auto",
        seed: int = 0,
        cache: bool | str | os.PathLike[str] = False,
        **options: Any,
    ) -> None:
        names, folder = class_list(classes), cache_folder(cache)
        self._learned = _learned_prompt(checkpoint, prompt)
        if method is None:
            method = "zeroshot" if self._learned else DEFAULT_METHOD
            if self._learned and any(options.get(key) for key in ("lam", "lr", "steps")):
                raise InputError("To tune a checkpoint, name a method too, such as 'ctpt'.")
        dataset = dataset and choose("benchmark", dataset, (*FINE_GRAINED, *SHIFTS))
        self._settings = resolve(method, dataset, seed, prompt=prompt, **options)
        self._backbone = load_backbone(backbone, device, precision)
        self._cache = folder
        self._bind(names)

    def predict(self, images: Images) -> list[Prediction]:
        """One prediction for each image. A single image gives a list of one.

        For a stream or set method, the images of one call are one stream, or one set.
        """
        return raising(self.stream(ReadAhead(images)))

    def stream(self, images: Images, as_stored: bool = False) -> Iterator[Prediction | ImageError]:
        """Yield each prediction when it is ready, and an error for each unreadable image.

        `as_stored` ignores orientation, transparency and colour profiles, as the benchmarks do.
        """
        if self.scope == "image":
            plans = self._encoder.plans(images, as_stored)
            return chain.from_iterable(map_readable(self._predict, batch) for batch in plans)
        images = ReadAhead(images) if self.scope == "set" else images
        return self.answer(chain.from_iterable(self._encoder.batches(images, as_stored)))

    def answer(self, encoded: Iterable[Tensor | ImageError]) -> Iterator[Prediction | ImageError]:
        """As `stream`, for each image's view features [V, D] from `encoder`."""
        state: State = {}

        def predict(features: list[Tensor]) -> list[Prediction]:
            return from_log_probs(self._classes, *self._answer(torch.stack(features), state))

        size = math.inf if self.scope == "set" else self._predictor.method.batch
        for group in _grouped(encoded, size):
            yield from map_readable(predict, group)

    def encode(self, images: Images) -> Tensor:
        """Unit view features [B, V, D], in fp32 on the CPU. View 0 is the centre crop."""
        features = self._encode(images)
        return F.normalize(features, dim=-1) if self._raw else features

    def log_probs(self, features: Tensor) -> Tensor:
        """View features [B, V, D], for any V, to log-probabilities [B, C], in fp32 on the CPU."""
        features = self._checked(features)
        if len(features) == 0:
            return torch.empty(0, len(self._classes))
        return self._answer(features, {})[0]

    def adapt(self, images: Images | Tensor) -> "Classifier":
        """A classifier that has learned from these unlabelled images, and answers new ones singly.

        It needs a stream or set method, such as `joint`. It also takes the result of `encode`.
        """
        if self._predictor.method.recall is None:
            raise InputError(
                f"{self._settings.method} learns nothing from a set. Use the method joint."
            )
        features = self._checked(images) if self._are_features(images) else self._encode(images)
        if len(features) == 0:
            raise InputError("adapt needs at least one image.")
        adapted = copy.copy(self)
        adapted._state, adapted._twin = {}, None
        self._predictor.answer(features, adapted._state)
        return adapted

    def with_classes(self, classes: Iterable[str]) -> "Classifier":
        """A classifier for other names on the same weights, without what `adapt` has learned."""
        other = copy.copy(self)
        other._bind(class_list(classes))
        return other

    def class_embeddings(self) -> Tensor:
        """[C, D], for a method that gives all images the same ones, such as `static`.

        The logits of a unit image feature are `logit_scale * feature @ class_embeddings().T`.
        """
        if self._predictor.per_image or self._predictor.method.readout:
            raise InputError("These class embeddings depend on the image. Use the method static.")
        exact = self if self._backbone.hardware.precision == "fp32" else self._in_fp32()
        return exact._predictor.class_features().mean(0)[0].cpu()

    def save_embeddings(self, path: str | os.PathLike[str]) -> None:
        """Write `class_embeddings` and `logit_scale` as safetensors, with the class names."""
        tensors = {
            "embeddings": self.class_embeddings(),
            "logit_scale": torch.tensor(self.logit_scale),
        }
        about = {"format": EMBEDDINGS_FORMAT, "classes": self.classes, "weights": self.weights}
        about |= {"backbone": self._backbone.name, "settings": self._settings.describe()}
        metadata = {key: json.dumps(value) for key, value in about.items()}
        write_bytes(Path(path).expanduser(), save(tensors, metadata))

    @property
    def classes(self) -> list[str]:
        return list(self._classes)

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def backbone(self) -> Backbone:
        return self._backbone

    @property
    def encoder(self) -> Encoder:
        return self._encoder

    @property
    def scope(self) -> str:
        """Whether an answer depends on its `"image"` alone, on a `"stream"` or on a `"set"`."""
        return self._predictor.method.scope if self._state is None else "image"

    @property
    def logit_scale(self) -> float:
        return self._backbone.logit_scale

    @property
    def weights(self) -> str:
        """The backbone's fingerprint."""
        return self._backbone.fingerprint

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and (hasattr(Classifier, name) or name in _ARGUMENTS):
            way = "with_classes(names)" if name == "classes" else "a new Classifier on its backbone"
            raise InputError(f"A classifier's {name} cannot be assigned. Use {way}.")
        super().__setattr__(name, value)

    def _bind(self, classes: list[str]) -> None:
        settings, backbone = self._settings, self._backbone
        if self._learned:
            backbone, prompt = _as_trained(self._learned, backbone, classes, settings)
            prompts = [prompt]
        else:
            prompts = written_prompts(backbone, classes, settings)
        self._classes = classes
        self._raw = bool(self._learned and self._learned.raw_meta_input)
        views = (settings.views, settings.augmix, settings.seed)
        self._encoder = Encoder(backbone, *views, self._cache, self._raw)
        self._predictor = Predictor(self._backbone, prompts, settings)
        self._state: State | None = None  # what `adapt` has learned
        self._twin: Classifier | None = None

    def _predict(self, plans: list[ViewPlan]) -> list[Prediction]:
        def compute(backbone: Backbone, part: slice) -> Tensor:
            own = self if backbone is self._backbone else self._in_fp32()
            return torch.column_stack(own._answer(own._encoder.encode(plans[part]), {}))

        rows = redo_overflows(self._backbone, compute, f"An answer of {self._settings.method}")
        return from_log_probs(self._classes, rows[:, :-1], rows[:, -1])

    def _in_fp32(self) -> "Classifier":
        if self._twin is None:
            twin = copy.copy(self)
            twin._backbone = self._backbone.in_fp32
            twin._bind(self._classes)
            twin._state, self._twin = self._state, twin
        return self._twin

    def _answer(self, features: Tensor, state: State) -> tuple[Tensor, Tensor]:
        if self._state is None:
            return self._predictor.answer(features, state)
        return self._predictor.answer(features, self._state, recall=True)

    def _encode(self, images: Images) -> Tensor:
        batches = self._encoder.batches(ReadAhead(images))
        rows = [torch.stack(raising(batch)).cpu() for batch in batches]
        return torch.cat([torch.empty(0, self._settings.views, self._backbone.dimension), *rows])

    def _are_features(self, given: object) -> bool:
        if not (isinstance(given, Tensor) and given.is_floating_point() and given.ndim == 3):
            return False
        lengths = given.float().norm(dim=-1)
        return given.shape[2] == self._backbone.dimension and bool(
            (lengths - 1).abs().le(0.01).all()
        )

    def _checked(self, features: Any) -> Tensor:
        features, dimension = torch.as_tensor(features).detach(), self._backbone.dimension
        if features.ndim != 3 or features.shape[1] == 0 or features.shape[2] != dimension:
            raise InputError(
                f"features must be [images, views, {dimension}], got {list(features.shape)}."
            )
        if not features.isfinite().all():
            raise InputError("features hold NaN or infinity.")
        if self._raw:
            raise InputError("A meta-net that reads raw features needs the images. Use predict.")
        with self._backbone.hardware.isolated():
            return F.normalize(features.float(), dim=-1)


def _learned_prompt(checkpoint: Any, prompt: object) -> LearnedPrompt | None:
    if checkpoint is None:
        return None
    if prompt is not None and read_prompts("prompt", prompt) != PHOTO:
        raise InputError("A checkpoint takes the place of the prompt. Give one or the other.")
    return LearnedPrompt.given(checkpoint)


def _as_trained(
    learned: LearnedPrompt, backbone: Backbone, classes: list[str], settings: Settings
) -> tuple[Backbone, Prompt]:
    if learned.checkpoint.method == "MaPLe" and settings.steps:
        raise InputError(
            f"{learned.checkpoint.path} is a MaPLe checkpoint, which only PromptAlign can tune."
        )
    model = learned.bind(backbone, classes)
    model.learner.requires_grad_(False)
    with backbone.hardware.isolated():
        return model.as_trained()


def _grouped(
    items: Iterable[Tensor | ImageError], size: float
) -> Iterator[list[Tensor | ImageError]]:
    """Lists with `size` readable images each, so that the encoder's batches change no answer."""
    group, readable = [], 0
    for item in items:
        group.append(item)
        readable += isinstance(item, Tensor)
        if readable == size:
            yield group
            group, readable = [], 0
    yield group
