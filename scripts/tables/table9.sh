#!/usr/bin/env bash
# Table 9: PromptAlign with and without C-TPT, on the fine-grained sets.
# DATA=/datasets bash scripts/tables/table9.sh [options for ctpt sweep]
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
sweep 9 "$@"
