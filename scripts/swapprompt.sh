#!/usr/bin/env bash
# DATA=/datasets bash scripts/swapprompt.sh dtd rn50 [options for train.py]
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
launch SwapPrompt "$@"
