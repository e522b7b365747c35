"""CoOp's entry point, with CoOp's flags. It is the same as `ctpt run`."""

import sys

from ctpt.cli import program

if __name__ == "__main__":
    sys.exit(program(["run", *sys.argv[1:]]))
