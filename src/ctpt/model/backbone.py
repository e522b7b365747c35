"""A CLIP-like model on one device, at one precision."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ctpt.model.allocator import reuse_freed_memory
from ctpt.model.fingerprint import samples
from ctpt.model.hardware import Hardware
from ctpt.model.loss_scale import IMAGE_TOTAL, LossScale
from ctpt.model.pretrained import ImageTower, Pretrained


class Origin(NamedTuple):
    """What `load_backbone` needs to load the same model again."""

    source: str | nn.Module
    tokenizer: Any = None


class Backbone:
    """Preprocessing, tokens and both encoders. `ctpt.load_backbone` makes one.

    It reads no file and no module of the caller's once it is built. With `consume`, it may leave
    `model` empty.
    """

    def __init__(
        self, model: Pretrained, hardware: Hardware, origin: Origin, consume: bool = False
    ) -> None:
        self.origin = origin
        self.hardware = hardware
        self.name, self.fingerprint = model.name, model.fingerprint
        self.tokenizer, self.preprocessing = model.tokenizer, model.preprocessing
        self.dimension = model.dimension
        self.logit_scale: float = model.module.logit_scale.float().exp().item()
        self.weight_samples = samples(model.module.state_dict())
        consume = consume and hardware.dtype == torch.float32  # else it is kept for overflows
        with hardware.isolated():
            self.visual, self._crop_visual = _image_towers(model, hardware, consume)
            self.text = model.text_tower(hardware, consume)
        self.views_per_pass = hardware.views_per_pass(model.preprocessing.size)
        self.image_prompts: Sequence[Tensor] = ()
        self._mean, self._std = (
            torch.tensor(values, dtype=torch.float32, device=hardware.device).view(3, 1, 1) * 255
            for values in (model.preprocessing.mean, model.preprocessing.std)
        )
        self._model = None if hardware.dtype == torch.float32 else model
        if self._model:  # which another library may have mapped from a file
            for tensor in (*model.module.parameters(), *model.module.buffers()):
                tensor.data = tensor.data.clone()
        self._unprompted: Backbone | None = None
        if hardware.device.type == "cpu":
            reuse_freed_memory()

    @property
    def in_fp32(self) -> Backbone:
        """The same model, for work that overflows at this precision."""
        return self if self._model is None else self._in_fp32

    @cached_property
    def _in_fp32(self) -> Backbone:
        assert self._model is not None
        if self._unprompted is None:
            return Backbone(self._model, Hardware(self.hardware.device, "fp32"), self.origin)
        return self._unprompted.in_fp32.with_image_prompts(self.image_prompts, self.fingerprint)

    def with_image_prompts(self, prompts: Sequence[Tensor], fingerprint: str) -> Backbone:
        """The same weights, with MaPLe's tokens [M, W] in the first blocks of the image encoder."""
        prompted = copy.copy(self)
        vars(prompted).pop("_in_fp32", None)
        prompted.image_prompts, prompted.fingerprint = prompts, fingerprint
        prompted._unprompted = self
        return prompted

    def image_features(self, views: Tensor, unit: bool = True) -> Tensor:
        """Pixels from 0 to 255 [N, 3, S, S] -> features [N, D], in fp32."""
        features = self._encode(self.visual, views, self.views_per_pass)
        return F.normalize(features, dim=-1) if unit else features

    def view_features(self, views: Tensor) -> Tensor:
        """[B, V, 3, S, S] -> unit features [B, V, D]. View 0 is the centre crop."""
        if self._crop_visual is None or views.shape[1] == 1 or views.requires_grad:
            return self.image_features(views.flatten(0, 1)).unflatten(0, views.shape[:2])
        at_once = 2 * self.views_per_pass  # Smaller numbers let more views fit in the caches.
        crops = self._encode(self._crop_visual, views[:, 1:].flatten(0, 1), at_once)
        crops = F.normalize(crops, dim=-1).unflatten(0, (len(views), -1))
        return torch.cat([self.image_features(views[:, 0])[:, None], crops], dim=1)

    def _encode(self, tower: ImageTower, views: Tensor, at_once: int) -> Tensor:
        chunks = map(self.normalise, views.split(at_once))
        return torch.cat([tower(chunk, self.image_prompts) for chunk in chunks]).float()

    def prompted_features(
        self, views: Tensor, prompts: Sequence[Tensor], blocks: int = 0
    ) -> tuple[Tensor, list[Tensor]]:
        """Unit features [N, D] and the inputs [N, T, W] of the first `blocks` blocks, in fp32.

        Both are differentiable in `prompts`.
        """
        scale, inputs = LossScale(IMAGE_TOTAL), list[Tensor]()
        prompts = [scale.input(prompt[None])[0] for prompt in prompts]
        features = self.visual(self.normalise(views), prompts, inputs if blocks else None)
        results = [F.normalize(features.float(), dim=-1), *(x.float() for x in inputs[:blocks])]
        features, *inputs = (x[0] for x in scale.outputs(*(x[None] for x in results)))
        return features, inputs

    def normalise(self, views: Tensor) -> Tensor:
        """Pixels from 0 to 255 -> the image encoder's input, in fp32."""
        return (views - self._mean).div_(self._std)


def _image_towers(
    model: Pretrained, hardware: Hardware, consume: bool
) -> tuple[ImageTower, ImageTower | None]:
    """The image tower at this precision, and in `mixed` a faster one for the random views."""
    if hardware.precision != "mixed":
        return model.image_tower(hardware, consume), None
    if model.int8_tower and hardware.int8:
        exact = model.image_tower(hardware, consume)
        return exact, model.int8_tower(exact)
    rounded = model.image_tower(Hardware(hardware.device, "bf16"), False)  # before it is consumed
    return model.image_tower(hardware, consume), rounded
