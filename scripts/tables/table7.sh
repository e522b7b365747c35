#!/usr/bin/env bash
# Table 7: starting from "a photo of the cool".
# DATA=/datasets bash scripts/tables/table7.sh [options for ctpt sweep]
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
sweep 7 "$@"
