"""StatA (Zanella et al., 2025): Gaussian classes that stay near the text until images move them.

The anchor variance follows the formula at every size. The authors' code departs from it above
2,500 images, where it divides a running total by N after every chunk.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt import Evidence, Method
from ctpt.methods.transduction import Gaussians, recall, scatter, transduce

ANCHOR_WEIGHT = 1.0  # in images


def stata(evidence: Evidence) -> Tensor:
    features, text = evidence.views[:, 0], F.normalize(evidence.classes[0], dim=1)
    squares = features.square()

    def moments(assignments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return assignments.sum(0)[:, None], assignments.T @ features, assignments.T @ squares

    anchor = scatter(text, *moments(evidence.tuned[:, 0].softmax(1))).sum(0) / len(features)  # [D]

    def update(assignments: Tensor) -> Gaussians:
        mass, sums, square_sums = moments(assignments)
        counts = assignments.argmax(1).bincount(minlength=len(text))[:, None]
        trust = counts / (counts + ANCHOR_WEIGHT)  # [C, 1]
        means = F.normalize(text.lerp(F.normalize(sums, dim=1), trust), dim=1)
        # A class with no mass has no trust either, so the floor only avoids 0 / 0.
        fitted = scatter(means, mass, sums, square_sums) / mass.clamp(min=1e-12)
        return Gaussians(means, torch.lerp(anchor + (text - means).square(), fitted, trust))

    return transduce(evidence, Gaussians(text, anchor[None]), update)


STATA = Method(readout=stata, recall=recall, scope="set", tunes="never", reads_views=False)
