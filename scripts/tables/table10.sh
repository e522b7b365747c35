#!/usr/bin/env bash
# Table 10: PromptAlign with and without C-TPT, under distribution shifts.
# DATA=/datasets bash scripts/tables/table10.sh [options for ctpt sweep]
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
sweep 10 "$@"
