import numpy as np
from numpy.testing import assert_array_equal

from pds_fast import kernels
from tests import reference


def count_positive_rows(X, y, w):
    return np.bincount(y, reference.append_ones(X) @ w >= 0, 2)


def test_counts_and_finite_differences_match_reference(variant, as_block, sparse_matrices):
    count_positive_side = kernels.import_variant(".split_counts", variant).count_positive_side
    for X in sparse_matrices:
        # Multiples of 1/2 make the arithmetic exact, and many scores exactly zero.
        rng = np.random.default_rng(0)
        y, w = rng.random(len(X)) < 0.4, rng.integers(-2, 3, X.shape[1] + 1) / 2
        steps = rng.integers(1, 4, len(w)) / 2
        counts, differences, n_nan, is_finite = count_positive_side(as_block(X), y, w, None, steps)

        shifted_counts = [
            [count_positive_rows(X, y, w + sign * step) for step in np.diag(steps)]
            for sign in (1, -1)
        ]
        expected_counts = count_positive_rows(X, y, w)
        assert_array_equal(counts, expected_counts)
        assert_array_equal(differences, np.transpose(shifted_counts - expected_counts, (2, 0, 1)))
        assert (n_nan, is_finite) == (0, True)
