#!/usr/bin/env bash
# DATA=/datasets bash scripts/coop.sh eurosat rn50 [options for train.py]
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
launch CoOpCTPT "$@"
