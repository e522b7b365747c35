"""Both encoders of one CLIP model, on one device."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt.model.hardware import Hardware
from ctpt.model.kernels.resnet import ResNet
from ctpt.model.kernels.text import TextEncoder
from ctpt.model.kernels.vit import VisionTransformer

PIXEL_MEAN = (0.48145466, 0.4578275, 0.40821073)
PIXEL_STD = (0.26862954, 0.26130258, 0.27577711)


class Clip:
    """Built from OpenAI's module, of which it keeps and changes nothing."""

    def __init__(self, model: Any, hardware: Hardware) -> None:
        self.hardware = hardware
        self.resolution: int = model.visual.input_resolution
        self.dimension: int = model.visual.output_dim
        self.logit_scale: float = model.logit_scale.float().exp().item()
        self.text = TextEncoder(model, hardware)
        kind = ResNet if hasattr(model.visual, "attnpool") else VisionTransformer
        self.visual = kind(model.visual, hardware)
        self.views_per_pass = hardware.views_per_pass(self.resolution)
        self._mean, self._std = (
            torch.tensor(values, device=hardware.device).view(3, 1, 1) * 255
            for values in (PIXEL_MEAN, PIXEL_STD)
        )

    def encode_views(self, views: Tensor) -> Tensor:
        """Pixels from 0 to 255 [N, 3, S, S] -> unit features [N, D], in fp32."""
        return F.normalize(self.raw_features(views), dim=-1)

    def raw_features(self, views: Tensor) -> Tensor:
        """As `encode_views`, at the length that the encoder gives them."""
        chunks = views.split(self.views_per_pass)
        return torch.cat([self.visual(self.normalise(chunk)) for chunk in chunks]).float()

    def normalise(self, views: Tensor) -> Tensor:
        """Pixels from 0 to 255 -> the image encoder's input."""
        return ((views - self._mean) / self._std).to(self.hardware.dtype)
