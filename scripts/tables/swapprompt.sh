#!/usr/bin/env bash
# The tables of SwapPrompt's appendix: CLIP, UPL, TPT and SwapPrompt.
# DATA=/datasets bash scripts/tables/swapprompt.sh [options for ctpt sweep]
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
sweep swapprompt "$@"
