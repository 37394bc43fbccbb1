"""Runs test code in a new interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run_python(code, **environment):
    """Run `code` with additional environment variables, assert success, and return its stdout."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=120,
        cwd=Path(__file__).parents[1],
        env=os.environ | environment,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
