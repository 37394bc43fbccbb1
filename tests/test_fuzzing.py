"""A short run of the file fuzzer in ci/fuzz.py."""

import re

import pytest

from tests.subprocesses import run_python


@pytest.mark.measures_memory
def test_mutated_files_are_read_or_rejected():
    output = run_python("from ci import fuzz; fuzz.main(range(1500))", PDS_FAST_THREADS="2")
    assert re.fullmatch(r"\d{3} read, \d{3,} rejected, 0 failed\n", output)
