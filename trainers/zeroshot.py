from ctpt.engine.host import register_trainer
from ctpt.engine.per_image import PerImageTrainer


@register_trainer
class ZeroShot(PerImageTrainer):
    """CLIP on the centre crop, with the prompt as written."""

    method = "zeroshot"
