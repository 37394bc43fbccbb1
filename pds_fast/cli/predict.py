"""The ``predict`` subcommand, which streams predictions to a file or to standard output."""

import gzip
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

import pyarrow as pa
from pyarrow import compute, csv, parquet

from pds_fast.cli.formatting import CommandResult, as_json_value, format_row_count
from pds_fast.cli.inputs import open_scan
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.encoding.levels import as_level
from pds_fast.exceptions import Option, OptionError
from pds_fast.io.open import open_reader
from pds_fast.matrices.base import Matrix
from pds_fast.model import Model, load
from pds_fast.parallel.cpu_count import get_thread_count
from pds_fast.utils.atomic_write import open_atomic

type Writer = Callable[[BinaryIO, pa.Schema, Iterator[pa.RecordBatch]], None]
"""A function that writes record batches with a common schema to a file."""


def run_command(arguments: Namespace) -> CommandResult | None:
    model, output, keep = load(arguments.model), arguments.output, tuple(arguments.keep or ())
    write = _select_writer(output or "_.jsonl" * arguments.json)
    n_rows, n_threads = 0, get_thread_count()
    with open_scan(arguments) as (files, _):
        reader = open_reader(files, model.encoder.schema, n_threads, labeled=False, keep=keep)
        encode = FeatureEncoder(reader.schema).encode_table

        def predict_batches() -> Iterator[Any]:
            nonlocal n_rows
            for table, kept in reader.read_complete_batches():
                results = _predict_columns(model, encode(table))
                if len({*keep, *results}) < len(keep) + len(results):
                    raise OptionError(Option("keep"), " would duplicate an output column name")
                n_rows += table.n_rows
                columns = [*map(_decode_dictionary, kept), *results.values()]
                yield pa.record_batch(columns, [*keep, *results])

        batches = predict_batches()
        if (first := next(batches, None)) is None:
            raise ValueError(f"{files.paths[0]} has no rows to predict")
        with nullcontext(sys.stdout.buffer) if output is None else open_atomic(output) as file:
            schema = first.schema
            write(file, schema, (batch.cast(schema) for batch in chain([first], batches)))
    row_count = format_row_count(n_rows, reader.n_dropped)
    if output is None:
        if reader.n_dropped:
            print(f"pds-fast: predicted {row_count}", file=sys.stderr)
        return None
    json_fields = {"output": output, "rows": n_rows, "dropped_rows": reader.n_dropped}
    return CommandResult(json_fields, f"wrote {row_count} to {output}")


def _predict_columns(model: Model, X: Matrix) -> dict[str, Any]:
    """Return the output columns: the predicted label, and the probabilities or the scores."""
    labels = model.classes
    if labels.dtype.kind not in "biuf":
        labels = pa.array([str(as_level(label)) for label in labels])
    prefix = "probability" if model.loss == "logistic" else "score"
    values = model.predict_proba(X) if prefix == "probability" else model.decision_function(X)
    if values.ndim == 1:
        return {"prediction": labels.take((values > 0).astype(int)), prefix: values}
    by_class = {f"{prefix}_{label}": values[:, k] for k, label in enumerate(model.classes)}
    return {"prediction": labels.take(values.argmax(axis=1)), **by_class}


def _decode_dictionary(column: Any) -> Any:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _write_csv(file: BinaryIO, schema: Any, batches: Iterator[Any], delimiter: str = ",") -> None:
    names = _escape_formulas(pa.array(schema.names)).to_pylist()
    for i, batch in enumerate(batches):
        escaped = pa.record_batch(list(map(_escape_formulas, batch.columns)), names)
        buffer = pa.BufferOutputStream()
        csv.write_csv(escaped, buffer, csv.WriteOptions(include_header=i == 0, delimiter=delimiter))
        file.write(buffer.getvalue())


def _escape_formulas(column: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    column = column.cast(pa.string())
    is_formula = compute.match_substring_regex(column, r"^[=+\-@\t\r]")
    if not compute.any(is_formula).as_py():
        return column
    is_number = compute.match_substring_regex(column, r"^[+-]\d*[.,]?\d+([eE][+-]?\d+)?$")
    escaped = compute.binary_join_element_wise("'", column, "")
    return compute.if_else(compute.and_not(is_formula, is_number), escaped, column)


def _write_parquet(file: BinaryIO, schema: Any, batches: Iterator[Any]) -> None:
    with parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_json(file: BinaryIO, schema: Any, batches: Iterator[Any]) -> None:
    for batch in batches:
        rows = ({key: as_json_value(row[key]) for key in row} for row in batch.to_pylist())
        file.write("".join(json.dumps(row, default=str) + "\n" for row in rows).encode())


def _write_gzip(write: Writer, file: BinaryIO, schema: Any, batches: Iterator[Any]) -> None:
    with gzip.GzipFile("", "wb", 1, file) as compressed_file:
        write(cast(BinaryIO, compressed_file), schema, batches)


_WRITERS: dict[str, Writer] = {
    **dict.fromkeys([".csv", ".txt"], _write_csv),
    ".tsv": partial(_write_csv, delimiter="\t"),
    **dict.fromkeys([".jsonl", ".json"], _write_json),
    **dict.fromkeys([".parquet", ".pq"], _write_parquet),
}


def _select_writer(output: str) -> Writer:
    """Return the writer for the extension of `output`. With no extension, it writes CSV."""
    name = Path(output).name.lower()
    write = _WRITERS.get(Path(name.removesuffix(".gz")).suffix or ".csv")
    if write is None or (write is _write_parquet and name.endswith(".gz")):
        raise ValueError(
            f"{output} has an unsupported extension; the output formats are "
            f"{', '.join(_WRITERS)}, and the text formats with .gz appended"
        )
    return partial(_write_gzip, write) if name.endswith(".gz") else write
