"""Scoring from other Cython extensions, without the GIL. See docs/serving.md."""

from pds_fast.kernels.scorer cimport (  # no-cython-lint
    LOG_PROBABILITIES, PROBABILITIES, SCORE, SIGMOID, Link, Scorer, output_width,
)
