"""Runs the ``pds-fast`` command as ``python -m pds_fast``."""

import sys

from pds_fast.cli.main import main

sys.exit(main())
