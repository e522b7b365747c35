from ctpt.experiments.hosts.choice import register_trainer
from ctpt.experiments.trainers.aligning import AligningTrainer


@register_trainer
class PromptAlignCTPT(AligningTrainer):
    """PromptAlign (Hassan et al., 2023): TPT on MaPLe that also matches the source's statistics."""
