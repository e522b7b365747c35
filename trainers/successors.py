"""The label-free calibration methods that followed C-TPT, and our static prompt."""

from ctpt.engine.host import register_trainer
from ctpt.engine.per_image import PerImageTrainer


@register_trainer
class Static(PerImageTrainer):
    """C-TPT's dispersion step alone, taken once for the class list, then the centre crop."""

    method = "static"


@register_trainer
class OTPT(PerImageTrainer):
    """TPT that pushes the class features towards orthogonality."""

    method = "otpt"


@register_trainer
class ATPT(PerImageTrainer):
    """TPT that widens the angle between each class and its nearest neighbour."""

    method = "atpt"


@register_trainer
class SaLS(PerImageTrainer):
    """TPT whose logits are mapped back onto their zero-shot range."""

    method = "sals"


@register_trainer
class CoTS(PerImageTrainer):
    """TPT at the temperature that restores the views' zero-shot confidence."""

    method = "cots"


@register_trainer
class ECoTS(PerImageTrainer):
    """CoTS, mixed with the confident views."""

    method = "ecots"


@register_trainer
class ZERO(PerImageTrainer):
    """No tuning: the most confident views vote."""

    method = "zero"
