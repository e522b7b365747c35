#!/usr/bin/env bash
# Table 2: CLIP, TPT and C-TPT under distribution shifts.
# DATA=/datasets bash scripts/tables/table2.sh [options for ctpt sweep]
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
sweep 2 "$@"
