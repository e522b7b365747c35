#!/usr/bin/env bash
# DATA=/datasets bash scripts/maple.sh imagenet vit_b16 [options for train.py]
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
launch MaPLeCTPT "$@"
