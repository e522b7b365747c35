#!/usr/bin/env bash
# Zero-shot CLIP: DATA=/datasets bash scripts/zeroshot.sh cars vit_b16 [options for train.py]
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
launch ZeroShot "$@"
