#!/usr/bin/env bash
# Table 16: CoOp trained with and without C-TPT.
# DATA=/datasets bash scripts/tables/table16.sh [options for ctpt sweep]
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
sweep 16 "$@"
