from ctpt.engine.host import register_trainer
from ctpt.engine.per_image import PerImageTrainer


@register_trainer
class CTPT(PerImageTrainer):
    """C-TPT (Yoon et al., 2024): TPT that also spreads the class features, to stay calibrated."""

    method = "ctpt"
