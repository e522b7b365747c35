#!/usr/bin/env bash
# DATA=/datasets bash scripts/promptalign.sh cars vit_b16 --model-dir MAPLE_RUN [options for train.py]
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
launch PromptAlignCTPT "$@"
