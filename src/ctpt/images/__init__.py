"""From image sources to view features: decoding, crops, AugMix and the cache."""
