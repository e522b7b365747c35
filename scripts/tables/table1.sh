#!/usr/bin/env bash
# Table 1: CLIP, TPT and C-TPT on the fine-grained sets.
# DATA=/datasets bash scripts/tables/table1.sh [options for ctpt sweep]
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
sweep 1 "$@"
