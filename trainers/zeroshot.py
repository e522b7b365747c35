from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.classifying import ClassifyingTrainer


@register_trainer
class ZeroShot(ClassifyingTrainer):
    """CLIP on the centre crop, with the prompt as written."""

    method = "zeroshot"
