"""CLIP: its weights, and encoders that skip the work which cannot change the answer."""
