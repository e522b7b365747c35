"""Many prompts and methods, tried on the same view features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ctpt.images.encoder import Encoder, raising
from ctpt.methods.predictor import Predictor, written_prompts
from ctpt.methods.registry import resolve
from ctpt.methods.settings import Settings
from ctpt.model.backbone import Backbone
from ctpt.progress import progress

_VALUES_AT_ONCE = 1 << 26  # of view features in memory: 256 MB


@dataclass(frozen=True)
class Trial:
    """One way to answer. A `lam` of `None` is the method's value for the data set."""

    method: str
    prompt: str
    lam: float | None = None

    def settings(self, dataset: str = "") -> Settings:
        return resolve(self.method, dataset, prompt=self.prompt, lam=self.lam)

    def predictor(
        self,
        backbone: Backbone,
        classes: Sequence[str],
        dataset: str = "",
        cache: Path | None = None,
    ) -> Predictor:
        settings = self.settings(dataset)
        return Predictor(backbone, written_prompts(backbone, classes, settings), settings, cache)


def feature_chunks(encoder: Encoder, paths: Sequence[str], as_stored: bool) -> Iterator[Tensor]:
    """View features [B, V, D], in as few parts as memory allows."""
    size = max(1, _VALUES_AT_ONCE // (encoder.maker.views * encoder.backbone.dimension))
    for start in range(0, len(paths), size):
        features = []
        with progress(None, "Encoding", total=len(paths), initial=start) as bar:
            for batch in encoder.batches(paths[start : start + size], as_stored):
                features.append(torch.stack(raising(batch)))
                bar.update(len(batch))
        yield torch.cat(features)
