"""From an image file to its views: decoding, crops and AugMix."""
