from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.learning import LearningTrainer


@register_trainer
class CoCoOpCTPT(LearningTrainer):
    """CoCoOp (Zhou et al., 2022): CoOp with a context that each image shifts."""

    family, node = "CoCoOp", "COCOOP"
    paper_lambda = 1.0  # CoOp's: the paper does not train CoCoOp with the term
