from ctpt.engine.host import register_trainer
from ctpt.engine.per_image import PerImageTrainer


@register_trainer
class TPT(PerImageTrainer):
    """Test-time prompt tuning (Shu et al., 2022): make an image's confident views agree."""

    method = "tpt"
