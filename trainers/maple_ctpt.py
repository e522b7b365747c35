from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.learning import LearningTrainer


@register_trainer
class MaPLeCTPT(LearningTrainer):
    """MaPLe (Khattak et al., 2023): deep prompts in both encoders. PromptAlign starts from them."""

    family, node = "MaPLe", "MAPLE"
    paper_lambda = 0.0  # the paper adds the term at test time only
