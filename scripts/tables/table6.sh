#!/usr/bin/env bash
# Table 6: starting from "an example of".
# DATA=/datasets bash scripts/tables/table6.sh [options for ctpt sweep]
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
sweep 6 "$@"
