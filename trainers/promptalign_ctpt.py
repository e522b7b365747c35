from ctpt.engine.aligning import AligningTrainer
from ctpt.engine.host import register_trainer


@register_trainer
class PromptAlignCTPT(AligningTrainer):
    """PromptAlign (Hassan et al., 2023): TPT on MaPLe that also matches the source's statistics."""
