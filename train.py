"""CoOp's entry point, with CoOp's flags. It is the same as `ctpt run`."""

import sys

from ctpt.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
