"""C-TPT (Yoon et al., 2024), and its dispersion step alone."""

from ctpt import Method
from ctpt.methods.losses import negative_atfd

CTPT = Method(negative_atfd, lam=50, lam_shifted=20)
STATIC = Method(negative_atfd, lam=50, tunes="once")
