"""Methods whose answers depend on the other test images. They read no label."""

from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.classifying import ClassifyingTrainer


@register_trainer
class Joint(ClassifyingTrainer):
    """Ours: the prompt, the neighbours and the class means of the whole set answer together."""

    method = "joint"


@register_trainer
class TDA(ClassifyingTrainer):
    """Caches of confident and of doubtful images, filled by a stream."""

    method = "tda"


@register_trainer
class OGA(ClassifyingTrainer):
    """Gaussian classes, fitted to the most confident images of a stream."""

    method = "oga"


@register_trainer
class TransCLIP(ClassifyingTrainer):
    """A Gaussian mixture over the whole set, tied to the prompt."""

    method = "transclip"


@register_trainer
class StatA(ClassifyingTrainer):
    """Gaussian classes over the whole set, which stay near the text until images move them."""

    method = "stata"
