"""SaLS (Murugesan et al., 2024): TPT's logits, mapped back onto their zero-shot range."""

from torch import Tensor

from ctpt import Evidence, Method


def sals(evidence: Evidence) -> Tensor:
    low, high = evidence.tuned[:, 0].aminmax(dim=-1, keepdim=True)
    target_low, target_high = evidence.untuned[:, 0].aminmax(dim=-1, keepdim=True)
    stretch = (target_high - target_low) / (high - low).clamp(min=1e-12)
    return (evidence.tuned[:, 0] - low) * stretch + target_low


SALS = Method(readout=sals, reads_views=False)
