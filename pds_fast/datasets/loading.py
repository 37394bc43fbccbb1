"""The dispatch on the type of X, for fitting and for prediction.

Each source is imported on use, so that scoring an array imports none of them.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from pds_fast.datasets.collect import collect_lazy
from pds_fast.datasets.input_types import is_dask, is_scan
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.matrices.base import Matrix
from pds_fast.matrices.convert import as_matrix, require_nonempty
from pds_fast.matrices.dataframe import select_named_columns
from pds_fast.utils.optional_imports import import_optional
from pds_fast.utils.typing import Array

if TYPE_CHECKING:
    from pds_fast.datasets.training_data import LoadOptions, TrainingData


class ExternalSource(Protocol):
    """A module that reads one type of X whose rows are not in this process's memory."""

    def load_training_data(
        self, X: Any, y: Any, sample_weight: Any, options: "LoadOptions"
    ) -> "TrainingData":
        """Validate and encode the arguments of `fit`."""

    def map_rows(
        self, function: Callable[[Any], Array], X: Any, encoder: FeatureEncoder, empty: Array
    ) -> Any:
        """Concatenate `function`'s result for each partition. `empty` is its result for no rows."""


def import_external_source(X: Any) -> ExternalSource | None:
    """Return the source that reads X, or None if X is in memory."""
    if type(X) is np.ndarray:
        return None
    if is_scan(X):
        import_optional("pyarrow", "files")
        from pds_fast.datasets import streaming

        return streaming
    if is_dask(X):
        from pds_fast.datasets import dask_dataset

        return dask_dataset
    return None


def load_training_data(
    X: Any, y: Any, sample_weight: Any, options: "LoadOptions"
) -> "TrainingData":
    """Validate and encode the data arguments of `fit`."""
    if options.drop_missing not in (True, False):
        raise ValueError(f"drop_missing must be True or False, not {options.drop_missing!r}")
    if y is None and not is_scan(X):
        raise ValueError("y is required unless X is a scan of files")
    if options.schema is not None:
        X = select_named_columns(X, options.schema.names)
    if (source := import_external_source(X)) is not None:
        return source.load_training_data(X, y, sample_weight, options)
    from pds_fast.datasets import in_memory

    return in_memory.load_training_data(X, y, sample_weight, options)


def load_matrix(X: Any, name: str = "X") -> Matrix:
    """Return X as a numeric matrix in memory. A Dask collection or a lazy query is computed."""
    if type(X) is not np.ndarray and not isinstance(X, Matrix):
        if is_scan(X):
            raise ValueError(f"this function requires {name} in memory, but {name} is a scan")
        X = collect_lazy(X)
    return as_matrix(X, name)


def load_training_matrix(X: Any, name: str = "X") -> Matrix:
    """As `load_matrix`, but raise ValueError if X has no rows or no columns."""
    return require_nonempty(load_matrix(X, name))
