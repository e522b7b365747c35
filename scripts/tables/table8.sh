#!/usr/bin/env bash
# Table 8: starting from CoOp's and CoCoOp's prompts.
# DATA=/datasets bash scripts/tables/table8.sh [options for ctpt sweep]
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
sweep 8 "$@"
