import numpy as np
import pytest
from scipy import sparse

MATRIX_CONVERTERS = {"C": np.ascontiguousarray, "F": np.asfortranarray, "CSR": sparse.csr_array}


@pytest.fixture(params=MATRIX_CONVERTERS)
def convert_matrix(request):
    """Return a function that converts a dense array to one of the storage formats."""
    return MATRIX_CONVERTERS[request.param]
