from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.learning import LearningTrainer


@register_trainer
class CoOpCTPT(LearningTrainer):
    """CoOp (Zhou et al., 2022): a context learned from labels, here with C-TPT's term."""

    family, node = "CoOp", "COOP"
    paper_lambda = 1.0
