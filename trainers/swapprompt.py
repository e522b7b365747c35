from ctpt.engine.host import register_trainer
from ctpt.engine.swapping import SwappingTrainer


@register_trainer
class SwapPrompt(SwappingTrainer):
    """A reconstruction of SwapPrompt (Ma et al., 2023), with UPL and UPL+AUG as its ablations."""

    family, node = "CoOp", "COOP"
