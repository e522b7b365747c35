"""The later per-image methods, and our static prompt."""

from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.classifying import ClassifyingTrainer


@register_trainer
class Static(ClassifyingTrainer):
    """C-TPT's dispersion step alone, taken once for the class list, then the centre crop."""

    method = "static"


@register_trainer
class OTPT(ClassifyingTrainer):
    """TPT that pushes the class features towards orthogonality."""

    method = "otpt"


@register_trainer
class ATPT(ClassifyingTrainer):
    """TPT that widens the angle between each class and its nearest neighbour."""

    method = "atpt"


@register_trainer
class SaLS(ClassifyingTrainer):
    """TPT whose logits are mapped back onto their zero-shot range."""

    method = "sals"


@register_trainer
class CoTS(ClassifyingTrainer):
    """TPT at the temperature that restores the views' zero-shot confidence."""

    method = "cots"


@register_trainer
class ECoTS(ClassifyingTrainer):
    """CoTS, mixed with the confident views."""

    method = "ecots"


@register_trainer
class ZERO(ClassifyingTrainer):
    """No tuning: the most confident views vote."""

    method = "zero"


@register_trainer
class RTPT(ClassifyingTrainer):
    """TPT on each view's own entropy, answered by the views that have close neighbours."""

    method = "rtpt"


@register_trainer
class TPS(ClassifyingTrainer):
    """TPT's step on a shift of each class feature, in the place of the prompt."""

    method = "tps"


@register_trainer
class MTA(ClassifyingTrainer):
    """No tuning: the mode of the view features answers."""

    method = "mta"
