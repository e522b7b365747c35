from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.classifying import ClassifyingTrainer


@register_trainer
class TPT(ClassifyingTrainer):
    """Test-time prompt tuning (Shu et al., 2022): make an image's confident views agree."""

    method = "tpt"
