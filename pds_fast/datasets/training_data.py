"""The arguments and the result of loading training data."""

from typing import Any, NamedTuple

from pds_fast.datasets.base import Dataset
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.encoding.schema import Schema
from pds_fast.encoding.statistics import TableEncoder, TableStatistics
from pds_fast.utils.typing import Array


class LoadOptions(NamedTuple):
    """The arguments of `fit` that affect how the data is read."""

    n_threads: int | None = None
    categorical: Any = None
    drop_missing: bool = False
    schema: Schema | None = None
    classes: Array | None = None
    """`schema` and `classes` are a fitted model's, to read data as its training data was read."""


class TrainingData(NamedTuple):
    """A validated dataset whose labels are indices into `classes`."""

    dataset: Dataset
    classes: Array
    encoder: FeatureEncoder
    nonzero_weight_count: int | None = None
    """The number of rows with non-zero sample weight; None if there are no sample weights."""
    n_dropped: int = 0

    @classmethod
    def from_statistics(
        cls, dataset: Dataset, statistics: TableStatistics, encoder: TableEncoder
    ) -> "TrainingData":
        """Wrap `dataset`, and fill its cache of class totals from `statistics`."""
        assert statistics.empty_table is not None
        dataset.class_total_cache[1] = statistics.get_class_totals(encoder)
        is_weighted = statistics.empty_table.sample_weight is not None
        count = statistics.nonzero_weight_count if is_weighted else None
        return cls(dataset, encoder.classes, encoder.features, count, statistics.n_dropped)
