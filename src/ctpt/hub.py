"""Hugging Face's client, as every download needs it set."""

from huggingface_hub import constants

_DAY = 24 * 60 * 60


def limit_timeout() -> int:
    """Hold `HF_HUB_ETAG_TIMEOUT` to a day, and return it.

    A timeout of over 24 days, meant as none, overflows in httpcore2 2.19 as it connects.
    """
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY)
    return constants.HF_HUB_ETAG_TIMEOUT
