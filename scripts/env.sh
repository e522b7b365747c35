# Sourced by the other scripts. Sets REPO, and offers `use_python`, `launch` and `sweep`.
set -euo pipefail
REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# has PYTHON MODULE...: whether it is recent enough and has them. A plain folder does not count.
has() {
    "$1" -c 'import sys, importlib.util as u
sys.exit(sys.version_info < (3, 15) or not all(getattr(u.find_spec(m), "origin", None) for m in sys.argv[1:]))' "${@:2}" 2>/dev/null
}

# too_old PYTHON ADVICE
too_old() {
    echo "ctpt needs Python 3.15 or later, and $1 is $("$1" --version 2>&1). $2" >&2
    exit 1
}

# use_python EXTRAS [MODULE...]: set PYTHON to the active Python if it has ctpt and the modules,
# and otherwise to that of .venv, which is made and filled on first use.
use_python() {
    local extras=$1 active base
    shift
    active=$(command -v python || command -v python3) || { echo "Python is not installed." >&2; exit 1; }
    PYTHON=$active
    has "$PYTHON" ctpt "$@" && return
    PYTHON=$REPO/.venv/bin/python
    has "$PYTHON" ctpt "$@" && return
    [[ ! -x $PYTHON ]] || has "$PYTHON" || too_old "$PYTHON" "Move $REPO/.venv away, and try again."
    if ! has "$PYTHON" pip; then
        for base in python3 "$active" python3.15; do has "$base" && break; done
        has "$base" || too_old "$active" "Install or activate a newer one."
        "$base" -m venv "$REPO/.venv"
    fi
    echo "Installing ctpt into $REPO/.venv. This takes a few minutes, once." >&2
    "$PYTHON" -m pip install --editable "$REPO$extras" >&2
}

# launch TRAINER DATASET BACKBONE [options for train.py]
launch() {
    if [[ $# -lt 3 || $2 == -* || $3 == -* ]]; then
        echo "usage: [DATA=/datasets] bash $0 DATASET BACKBONE [options for train.py]" >&2
        echo "  DATASET   demo, a benchmark (cars, pets, imagenet_a ...), a folder or a CSV file" >&2
        echo "  BACKBONE  rn50, vit_b16 ..., hf-hub:timm/ViT-B-16-SigLIP, a YAML file or weights" >&2
        exit 2
    fi
    # Most backbones of other libraries need transformers, if only for their tokenizer.
    if [[ $3 == *:* || -d $3 || ($3 == */* && ! -f $3 && $3 != ViT-* && $3 != *.y*ml) ]]; then
        use_python "[transformers]" transformers
    else
        use_python ""
    fi
    exec "$PYTHON" "$REPO/train.py" --trainer "$1" --dataset "$2" --config-file "$3" "${@:4}"
}

# sweep TABLE [options for ctpt sweep]
sweep() {
    use_python ""
    exec "$PYTHON" -m ctpt sweep "$@"
}
