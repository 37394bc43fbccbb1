"""Readers that parse CSV, Parquet and svmlight files into batches of rows.

To add a file format, subclass `reader.BatchReader` and register the subclass in `open.FORMATS`.
If the format has named columns, subclass `columnar_reader.ColumnarReader` and
`columnar.ColumnarFile` instead; they provide column selection, missing-value tokens, label checks
and Hive partition keys. `parquet` is the shortest example.
"""
