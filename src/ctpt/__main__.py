import sys

from ctpt.cli import program

sys.exit(program())
