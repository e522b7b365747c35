#!/usr/bin/env bash
# TPT: DATA=/datasets bash scripts/tpt.sh cars vit_b16 [options for train.py]
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
launch TPT "$@"
