from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.classifying import ClassifyingTrainer


@register_trainer
class CTPT(ClassifyingTrainer):
    """C-TPT (Yoon et al., 2024): TPT that also spreads the class features, to stay calibrated."""

    method = "ctpt"
