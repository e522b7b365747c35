#!/usr/bin/env bash
# The CUDA tests, then the benchmark: bash scripts/gpu.sh [options for benchmarks/speed.py]
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
use_python "[test]" pytest torchmetrics transformers sklearn
"$PYTHON" -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no GPU.")'
marks=cuda
[[ " $* " == *" --random-weights "* ]] && marks="cuda and not weights"
"$PYTHON" -m pytest -m "$marks" "$REPO/tests"
exec "$PYTHON" "$REPO/benchmarks/speed.py" "$@"
