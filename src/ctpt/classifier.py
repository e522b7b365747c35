"""The Python interface: class names and images in, calibrated probabilities out."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

from ctpt.errors import ImageError, InputError, NumericalError
from ctpt.files import atomic
from ctpt.images.cache import CacheKey, FeatureStore, cache_folder
from ctpt.images.decode import Images
from ctpt.images.loader import load_batches
from ctpt.images.views import ViewPlan
from ctpt.methods.predictor import Pipeline
from ctpt.methods.registry import find_method
from ctpt.methods.settings import Settings
from ctpt.model.clip import Clip
from ctpt.model.hardware import Hardware
from ctpt.model.learned import LearnedPrompt
from ctpt.model.prompts import build_prompt
from ctpt.model.weights import BackboneSource, backbone_name, load_model, weights_digest
from ctpt.prediction import Prediction, from_log_probs

MAX_CLASSES = 100_000
EMBEDDINGS_FORMAT = 1

T = TypeVar("T")


class Classifier:
    """CLIP with a prompt that is tuned afresh for every image.

    Args:
        classes: The class names. Underscores read as spaces, and names may repeat.
        backbone: An OpenAI backbone's name, a weights file, or a model from `clip.load`.
        method: `"ctpt"`, `"static"`, `"tpt"`, `"zeroshot"`, `"otpt"`, `"atpt"`, `"sals"`, `"cots"`,
            `"ecots"`, `"zero"`, or a way to tune and a read-out, such as `"ctpt+ecots"`.
        prompt: A prefix, a template with `{}` for the name, or a list of them for an ensemble.
        checkpoint: A CoOp or CoCoOp prompt to start from, in place of `prompt`: a file, a training
            run's folder or a `LearnedPrompt`.
        lam: The weight of the method's regulariser. `None` is its own: 50 for C-TPT.
        lr: AdamW's learning rate. `None` is 0.005.
        augmix: Whether the random crops get AugMix. `None` is on, except for ZERO.
        steps: Optimiser steps for each image.
        views: Views of each image, counting the centre crop.
        keep: The share of views that count as confident. `None` is 0.1, or 0.3 for ZERO.
        precision: `"fp32"`, `"fp16"` or `"bf16"`. `"auto"` is fp16 on CUDA and fp32 on a CPU.
        device: `"cpu"`, `"cuda"` or `"cuda:N"`. `"auto"` is CUDA where there is one.
        seed: With an image's pixels, it decides that image's random views.
        cache: Keep view features on disk: `True` for the default folder, or a folder.
    """

    def __init__(
        self,
        classes: Iterable[str],
        backbone: BackboneSource = "ViT-B/16",
        method: str = "ctpt",
        prompt: str | Sequence[str] = "a photo of a",
        *,
        checkpoint: str | os.PathLike[str] | LearnedPrompt | None = None,
        lam: float | None = None,
        lr: float | None = None,
        augmix: bool | None = None,
        steps: int = 1,
        views: int = 64,
        keep: float | None = None,
        precision: str = "auto",
        device: str | torch.device = "auto",
        seed: int = 0,
        cache: bool | str | os.PathLike[str] = False,
    ) -> None:
        self.classes = _class_names(classes)
        self.settings = Settings.resolve(method, prompt, lam, lr, augmix, steps, views, keep, seed)
        self.hardware = Hardware.select(device, precision)
        self._prompts = [build_prompt(text, self.classes) for text in self.settings.prompt]
        if self.settings.steps and not all(prompt.context_tokens for prompt in self._prompts):
            raise InputError(f"The prompt {prompt!r} has no words to tune.")
        self.learned = _learned_prompt(checkpoint, self.settings)
        self._backbone = backbone
        if self.learned and self.learned.checkpoint.extras and not isinstance(backbone, nn.Module):
            self.learned.checkpoint.check_backbone(backbone_name(backbone), self.weights)
        self._cache = cache_folder(cache)
        self._pipeline = self._build(self.hardware)

    def predict(self, images: Images) -> list[Prediction]:
        """One prediction for each path or PIL image. A single image gives a list of one."""
        return _raising(self.stream(images))

    def stream(self, images: Images, as_stored: bool = False) -> Iterator[Prediction | ImageError]:
        """Yield each prediction when it is ready, and an error for each unreadable image.

        `as_stored` ignores EXIF orientation and transparency, as the benchmarks do.
        """
        for batch in self._batches(images, as_stored):
            plans = [plan for plan in batch if isinstance(plan, ViewPlan)]
            predictions = iter(self._predict(plans) if plans else [])
            yield from (next(predictions) if isinstance(x, ViewPlan) else x for x in batch)

    def encode(self, images: Images) -> Tensor:
        """Unit view features [B, V, D], in fp32 on the CPU. View 0 is the centre crop."""
        features = [torch.empty(0, self.settings.views, self._pipeline.clip.dimension)]
        for batch in self._batches(images):
            features += self._finite(lambda run, plans: [run.encode(plans)], _raising(batch))
        return torch.cat(features)

    def log_probs(self, features: Tensor) -> Tensor:
        """View features [B, V, D], for any V, to log-probabilities [B, C], in fp32 on the CPU."""
        features, dimension = torch.as_tensor(features).detach(), self._pipeline.clip.dimension
        if features.ndim != 3 or features.shape[1] == 0 or features.shape[2] != dimension:
            raise InputError(
                f"features must be [images, views, {dimension}], got {list(features.shape)}."
            )
        if not features.isfinite().all():
            raise InputError("features hold NaN or infinity.")
        if self._pipeline.raw_meta_input:
            raise InputError("A meta-net that reads raw features needs the images. Use predict.")
        if len(features) == 0:
            return torch.empty(0, len(self.classes))
        return self._finite(lambda run, x: run.answer(F.normalize(x.float(), dim=-1)), features)[0]

    def class_embeddings(self) -> Tensor:
        """[C, D], for a method that gives all images the same ones, such as `static`.

        The logits of a unit image feature are `logit_scale * feature @ class_embeddings().T`.
        """
        if self._pipeline.per_image or find_method(self.settings.method)[1].readout:
            raise InputError("These class embeddings depend on the image. Use the method static.")
        with self.hardware.isolated():
            return self._fp32_pipeline.shared_classes.features[0].to("cpu", copy=True)

    def save_embeddings(self, path: str | os.PathLike[str]) -> None:
        """Write `class_embeddings` and `logit_scale` as safetensors, with the class names."""
        tensors = {
            "embeddings": self.class_embeddings(),
            "logit_scale": torch.tensor(self.logit_scale),
        }
        about = {"format": EMBEDDINGS_FORMAT, "classes": self.classes, "weights": self.weights}
        about |= {"backbone": backbone_name(self._backbone), "settings": asdict(self.settings)}
        with atomic(Path(path).expanduser()) as scratch:
            save_file(tensors, scratch, {key: json.dumps(value) for key, value in about.items()})

    @property
    def logit_scale(self) -> float:
        return self._pipeline.clip.logit_scale

    def _batches(
        self, images: Images, as_stored: bool = False
    ) -> Iterator[list[ViewPlan | ImageError]]:
        pipeline = self._pipeline
        return load_batches(images, pipeline.maker, pipeline.images_per_pass, as_stored)

    def _predict(self, plans: list[ViewPlan]) -> list[Prediction]:
        return from_log_probs(self.classes, *self._finite(Pipeline.predict, plans))

    def _finite(
        self, compute: Callable[[Pipeline, T], Sequence[Tensor]], inputs: T
    ) -> list[Tensor]:
        """The results of `compute`, on the CPU. An image that overflows is redone in fp32."""
        with self.hardware.isolated():
            results = [result.cpu() for result in compute(self._pipeline, inputs)]
            for i in (~results[0].isfinite().flatten(1).all(1)).nonzero()[:, 0].tolist():
                again = compute(self._fp32_pipeline, inputs[i : i + 1])  # type: ignore[index]
                if not again[0].isfinite().all():
                    raise NumericalError(
                        "A result is not finite in fp32. Check the weights and lr."
                    )
                for result, row in zip(results, again, strict=True):
                    result[i] = row[0]
        return results

    @cached_property
    def _fp32_pipeline(self) -> Pipeline:
        full = replace(self.hardware, precision="fp32")
        return self._pipeline if full == self.hardware else self._build(full)

    def _build(self, hardware: Hardware) -> Pipeline:
        with hardware.isolated():
            clip = Clip(load_model(self._backbone), hardware)
            store = self._store(hardware)
            if self.learned is None:
                return Pipeline(clip, self._prompts, self.settings, store)
            prompt, meta_net = self.learned.bind(clip, self.classes)
            raw = self.learned.raw_meta_input
            return Pipeline(clip, [prompt], self.settings, store, meta_net, raw)

    def _store(self, hardware: Hardware) -> FeatureStore | None:
        if not self._cache:
            return None
        views, augmix, seed = self.settings.views, self.settings.augmix, self.settings.seed
        random = views > 1
        key = CacheKey(self.weights, hardware.precision, views, augmix and random, seed * random)
        return FeatureStore.open(self._cache, key, backbone_name(self._backbone))

    @cached_property
    def weights(self) -> str:
        """A hash of the backbone's weights."""
        return weights_digest(load_model(self._backbone))


def _class_names(classes: Iterable[str]) -> list[str]:
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
        raise InputError(f"classes must be a list of names, got {classes!r}.")
    names = list(classes)
    for index, name in enumerate(names):
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"Class {index} must be a name, got {name!r}.")
    if len(names) < 2:
        raise InputError(f"At least two classes are needed, got {names}.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"At most {MAX_CLASSES:,} classes are supported, got {len(names):,}.")
    return names


def _learned_prompt(
    checkpoint: str | os.PathLike[str] | LearnedPrompt | None, settings: Settings
) -> LearnedPrompt | None:
    if checkpoint is None:
        return None
    if settings.prompt != Settings.resolve().prompt:
        raise InputError("A checkpoint takes the place of the prompt. Give one or the other.")
    return checkpoint if isinstance(checkpoint, LearnedPrompt) else LearnedPrompt.read(checkpoint)


def _raising(items: Iterable[T | ImageError]) -> list[T]:
    """The items as a list, unless one is an error."""
    kept = []
    for item in items:
        if isinstance(item, ImageError):
            raise item
        kept.append(item)
    return kept
