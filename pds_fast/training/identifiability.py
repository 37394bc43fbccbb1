"""Selects the minimum-norm coefficients among those that give the same training scores.

The indicator columns of a categorical input sum to the intercept's column, so only a penalty
determines their common offset, and with it the score of an unseen level. The minimum-norm
coefficients are the limit of an L2 fit as C grows.
"""

import numpy as np

from pds_fast.training.level_structure import LevelStructure
from pds_fast.utils.typing import Array, Floats


def minimize_norm(w: Floats, structure: LevelStructure, fit_intercept: bool) -> Floats:
    """Return the minimum-norm coefficients that are equivalent to w.

    w has shape (n_scores, n_columns + 1), with the intercept last, which is not in the norm.
    The resulting coefficients of each categorical input sum to zero. Without an intercept that
    would change the scores, so all categorical inputs get the same sum instead.
    """
    w = w * np.append(structure.is_observed, True)
    if structure.determined_values or len(structure.find_disconnected_pairs()):
        _project_out_dependencies(w, structure, fit_intercept)
    level_counts = np.array([len(columns) for columns in structure.observed_columns])
    shifts = np.add.reduceat(w[:, :-1], structure.boundaries[:-1], axis=1) / level_counts
    if fit_intercept:
        w[:, -1] += shifts.sum(axis=1)
    else:
        shifts -= shifts.sum(axis=1, keepdims=True) / level_counts / np.sum(1 / level_counts)
    for columns, shift in zip(structure.observed_columns, shifts.T, strict=True):
        w[:, columns] -= shift[:, None]
    return w


def _project_out_dependencies(w: Floats, structure: LevelStructure, fit_intercept: bool) -> None:
    """Replace w in place by ``w - N @ c``, where the columns of N span the null space.

    LSQR finds the c that minimizes the norm. Only null vectors are subtracted, so the scores do not
    depend on its convergence.
    """
    from scipy import sparse
    from scipy.sparse.linalg import lsqr, norm

    size, groups = w.shape[1], structure.observed_columns

    def build_vectors(
        columns: Array, values: Floats | float = 1.0, labels: Array | int = 0
    ) -> sparse.sparray:
        """Return one sparse vector for each distinct label, with `values` in its `columns`."""
        columns, entries, labels = np.broadcast_arrays(columns, values, labels)
        distinct_labels, indices = np.unique(labels, return_inverse=True)
        return sparse.coo_array((entries, (columns, indices)), (size, len(distinct_labels)))

    indicator_sums = list(map(build_vectors, groups))  # Each adds 1 to every score.
    ones_vector = build_vectors(np.array([size - 1])) if fit_intercept else indicator_sums.pop()
    blocks = [indicator_sum - ones_vector for indicator_sum in indicator_sums]
    for i, j in structure.find_disconnected_pairs():
        assert structure.components is not None
        blocks.append(
            build_vectors(groups[i], labels=structure.components[j, groups[i]])
            - build_vectors(groups[j], labels=structure.components[i, groups[j]])
        )
    for (i, numeric_index), level_values in structure.determined_values.items():
        values = level_values[~np.isnan(level_values)]
        mean = values.mean() * fit_intercept  # Centering keeps the vectors well conditioned.
        combination = build_vectors(groups[i], values - mean) + mean * ones_vector
        blocks.append(combination - build_vectors(np.array([numeric_index])))
    null_vectors = sparse.hstack(blocks, format="csr")
    null_vectors = null_vectors @ sparse.diags_array(1 / norm(null_vectors[:-1], axis=0))
    penalized_rows = null_vectors[:-1]
    for row in w:
        row -= null_vectors @ lsqr(penalized_rows, row[:-1], atol=1e-13, btol=1e-13)[0]
