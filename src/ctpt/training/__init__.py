"""Prompts that are learned over a set of images: CoOp, CoCoOp, MaPLe and SwapPrompt."""
