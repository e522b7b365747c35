"""The `ctpt` command. Each subcommand is a module with `add_arguments` and `main`.

Those modules import lazily whatever needs torch, so that `--help` answers at once.
"""

import argparse
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

import ctpt
from ctpt.errors import CtptError

COMMANDS = {
    "predict": "classify your own images",
    "adapt": "learn from a folder of unlabelled images, and save the classifier",
    "calibrate": "fit the confidence on a few labelled images, and save the classifier",
    "run": "run a trainer on a data set (this is train.py)",
    "sweep": "run every row of one of the paper's tables",
    "report": "turn a tree of runs into a table",
    "analyze": "run the paper's studies, and draw their figures",
    "prompts": "rank candidate prompts, without labels",
    "data": "download or check a benchmark",
    "temperature": "fit a temperature on one run, and apply it to another",
    "stats": "compute PromptAlign's source statistics",
    "cache": "show or clear the cache of view features",
}


def program(argv: Sequence[str] | None = None) -> int:
    """`main`, for a process that does nothing else."""
    # Torch's import leaves so many objects that searching them for cycles, during the import and
    # again at the exit, would take a quarter of a short command's time.
    gc.set_threshold(10_000)
    try:
        return main(argv)
    finally:
        if "triton" not in sys.modules:  # It would report its frozen objects as leaks.
            gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    command = _top_parser().parse_args(argv[:1] or ["--help"]).command
    module = import_module(f"ctpt.cli.{command}")
    parser = argparse.ArgumentParser(
        f"ctpt {command}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    module.add_arguments(parser)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not crash an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return module.main(parser.parse_intermixed_args(argv[1:])) or 0
    except (CtptError, OSError) as error:
        print(f"ctpt: error: {error}", file=sys.stderr)
        return 1
    except (MemoryError, RuntimeError) as error:
        on_gpu = type(error).__name__ == "OutOfMemoryError"  # torch's, which is not imported here
        if not (on_gpu or isinstance(error, MemoryError) or "can't allocate memory" in str(error)):
            raise
        cause = "The GPU is out of memory. Free it, or use the CPU." if on_gpu else "Out of memory."
        print(f"ctpt: error: {cause}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        advice = getattr(module, "AFTER_INTERRUPT", "")
        if advice and any(word.startswith("--overw") for word in argv):
            advice += " Leave out --overwrite, which would start again."
        print(f"\nInterrupted. {advice}", file=sys.stderr)
        return 130


def _top_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ctpt", description=ctpt.__doc__)
    parser.add_argument("--version", action="version", version=f"ctpt {ctpt.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
