import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pds_fast import kernels
from pds_fast.encoding.labels import factorize

DTYPES = ["i1", "u2", "i4", "i8", ">i8", "f2", "f4", "f8", "U3", "S2", "O", "M8[D]"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("stride", [1, -1, 3])
def test_encode_two_classes_requires_exactly_two_classes(variant, dtype, stride):
    encode_two_classes = kernels.import_variant(".labels", variant).encode_two_classes
    values = np.random.default_rng(0).choice([7, 2], 9001)
    labels = values.astype(dtype)[::stride]
    classes, codes = np.unique(labels, return_inverse=True)
    for actual, expected in zip(encode_two_classes(labels), (classes, codes == 1), strict=True):
        assert_array_equal(actual, expected, strict=True)
    for length in (0, 1):
        assert encode_two_classes(labels[:length]) is None
    labels[-1] = np.array(5).astype(dtype)[()]
    assert encode_two_classes(labels) is None


@pytest.mark.parametrize("values", [[0.0, -0.0], [-0.0, 1, 0.0], [1, np.nan], [np.nan, 1, np.nan]])
def test_factorize_compares_floats_by_value(values):
    for actual, expected in zip(
        factorize(np.array(values)), np.unique(values, return_inverse=True), strict=True
    ):
        assert_array_equal(actual, expected)
