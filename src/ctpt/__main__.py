import sys

from ctpt.cli import main

sys.exit(main())
