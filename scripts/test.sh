#!/usr/bin/env bash
# The tests: bash scripts/test.sh [options for pytest]
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
use_python "[test]" pytest torchmetrics transformers sklearn
cd "$REPO"
exec "$PYTHON" -m pytest "$@"
