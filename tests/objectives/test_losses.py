"""The losses' derivatives at the points where they are not smooth."""

import numpy as np
import pytest

from pds_fast.backends.base import RowData
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.matrices.convert import as_matrix
from pds_fast.objectives.losses import SquaredHingeLoss
from pds_fast.objectives.objective import Objective
from pds_fast.objectives.penalty import PenaltySpec


@pytest.mark.parametrize(("slack", "curvature"), [(0, 0), (2**-50, 0), (2**-40, 2)])
def test_squared_hinge_row_within_rounding_of_margin_is_inactive(slack, curvature):
    """A slope without curvature would make the Newton step arbitrarily long."""
    dataset = create_dataset(as_matrix(np.ones((1, 1))), RowData(np.array([True])))
    objective = Objective.create(dataset, SquaredHingeLoss(), PenaltySpec(0.0), False)
    iterate = objective.evaluate(np.array([1.0 - slack, 0]))
    assert (iterate.total_curvature, iterate.gradient[0]) == (curvature, -curvature * slack)
