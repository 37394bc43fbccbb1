"""scikit-learn estimators that wrap `fit` and the LogisticModel functions."""

from pds_fast.utils.optional_imports import import_optional

import_optional("sklearn", "sklearn")
