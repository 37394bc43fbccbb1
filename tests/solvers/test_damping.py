"""Nearly separable L1 fits, whose undamped Newton steps the line search cuts to almost nothing."""

import numpy as np
import pandas as pd
import pytest

import pds_fast as pds


@pytest.mark.parametrize("seed", [4, 32, 138])
def test_separable_rare_levels_converge_in_few_steps(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 5))
    y = X @ rng.normal(size=5) * 30 + rng.logistic(size=300) > 0
    frame = pd.DataFrame(X).rename(columns=str)
    frame["group"] = pd.Categorical(rng.zipf(1.5, 300) % 15)
    model = pds.fit(frame, y, "squared_hinge", C=1000, l1_ratio=1)
    assert model.converged
    assert model.n_iter < 100
