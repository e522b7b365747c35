from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.swapping import SwappingTrainer


@register_trainer
class SwapPrompt(SwappingTrainer):
    """A reconstruction of SwapPrompt (Ma et al., 2023), with UPL and UPL+AUG as its ablations."""

    family, node = "CoOp", "COOP"
