"""Reads Parquet files with PyArrow, a few pages at a time regardless of the row group size."""

from collections.abc import Iterator

import pyarrow as pa
from pyarrow import parquet

from pds_fast.io.columnar import ColumnarFile, ColumnBatch, compute_batch_size
from pds_fast.io.columnar_reader import ColumnarReader
from pds_fast.io.hive import PartitionKey


class ParquetFile(ColumnarFile):
    def __init__(self, path: str, keys: list[PartitionKey], n_threads: int) -> None:
        with parquet.ParquetFile(path) as file:
            self._schema, self._metadata = file.schema_arrow, file.metadata
        super().__init__(path, self._schema.names, keys)
        self.expected_rows, self._n_threads = self._metadata.num_rows, n_threads
        pandas_metadata = self._schema.pandas_metadata or {}
        columns = pandas_metadata.get("columns", [])
        categories = {c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"}
        for j, field in enumerate(self._schema):
            if pa.types.is_dictionary(field.type) or field.name in categories:
                self.categorical_indices.add(j)
            if field.name in pandas_metadata.get("index_columns", []):
                self.pandas_indices |= {j}

    def read_batches(self, numeric: list[int], other: list[int]) -> Iterator[ColumnBatch]:
        selected = {j: self.names[j] for j in numeric + other}
        names, text_types = list(selected.values()), (pa.string(), pa.large_string())
        size, use_threads = compute_batch_size(len(names)), self._n_threads > 1
        with parquet.ParquetFile(
            self.path,
            metadata=self._metadata,
            read_dictionary=[selected[j] for j in other if self._schema[j].type in text_types],
            buffer_size=2**16,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file:
            for batch in file.iter_batches(size, columns=names, use_threads=use_threads):
                yield dict(zip(selected, batch.select(names).columns, strict=True))


class ParquetReader(ColumnarReader[ParquetFile]):
    is_text = False

    def open_file(self, path: str) -> ParquetFile:
        return ParquetFile(path, self._partition_keys, self.n_threads)
