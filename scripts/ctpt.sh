#!/usr/bin/env bash
# C-TPT: DATA=/datasets bash scripts/ctpt.sh cars vit_b16 [options for train.py]
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
launch CTPT "$@"
