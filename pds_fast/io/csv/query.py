"""Builds and runs the DuckDB query that parses a CSV file, with every column type stated."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from pds_fast.io.columnar import compute_batch_size
from pds_fast.io.csv.sniffer import MAX_LINE_LENGTH, CsvSniffResult
from pds_fast.utils.optional_imports import import_optional

duckdb = import_optional("duckdb", "files")

PARSER_ERRORS = (duckdb.Error, OSError, pa.ArrowException)
_OFFLINE_CONFIG = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass
class CsvQuery:
    """The parser settings for a file. Columns are named c0, c1, ..., so no name enters the SQL."""

    sniff_result: CsvSniffResult
    n_threads: int
    numeric_columns: list[int]
    boolean_columns: set[int]
    """The numeric columns that contain true and false."""
    thousands: str | None
    preserve_tokens: bool
    """Whether text columns must keep `null_tokens`, which DuckDB's parser would make empty."""
    path: str = ""
    """The absolute path of the file, or of its normalized copy."""
    compression: str | None = None
    decimal: str = "."
    null_tokens: list[str] = field(default_factory=lambda: [""])
    is_parallel: bool = True

    def read_rows(self, columns: list[int], offset: int) -> Iterator[pa.RecordBatch]:
        """Yield `columns`, and a last int8 column that is 1 for rows with only empty cells."""
        expressions = {j: self._build_boolean_sql(f"c{j}") for j in self.boolean_columns}
        native_columns = set(self.numeric_columns) - self.boolean_columns
        if self.thousands or (self.preserve_tokens and len(self.null_tokens) > 1):
            expressions |= {j: self._build_number_sql(f"c{j}") for j in native_columns}
            native_columns.clear()
        is_empty = " AND ".join(
            f"c{j} IS NULL" if j in native_columns else f"trim(c{j}) = ''"
            for j in sorted(
                range(len(self.sniff_result.names)), key=lambda j: j not in native_columns
            )
        )
        selected = [expressions.get(j, f"c{j}") for j in columns]
        selected.append(f"CASE WHEN {is_empty} THEN 1::TINYINT ELSE 0::TINYINT END")
        source = self._build_source(native_columns) + f" OFFSET {offset}" * bool(offset)
        return self._execute_select(selected, source)

    def read_cells_with_marks(self, columns: list[int]) -> Iterator[list[str]]:
        """Yield the distinct cells of `columns` that contain a point or a comma, batch by batch."""
        condition = " OR ".join(f"contains(c{j}, '{mark}')" for j in columns for mark in ".,")
        selected = [f"CASE WHEN regexp_matches(c{j}, '[.,]') THEN trim(c{j}) END" for j in columns]
        for batch in self._execute_select(
            selected, f"{self._build_source(set())} WHERE {condition}"
        ):
            yield [cell for column in batch.columns for cell in column.unique().to_pylist() if cell]

    def _build_source(self, double_columns: set[int]) -> str:
        indices = range(len(self.sniff_result.names))
        types = {f"c{j}": "DOUBLE" if j in double_columns else "VARCHAR" for j in indices}
        options = {
            "auto_detect": False,
            "hive_partitioning": False,
            "compression": self.compression or "none",
            "header": bool(self.sniff_result.skip_count),
            "skip": max(self.sniff_result.skip_count - 1, 0),
            "delim": self.sniff_result.separator,
            "quote": '"',
            "escape": '"',
            "decimal_separator": self.decimal,
            "nullstr": self.null_tokens if double_columns else "",
            "force_not_null": [f"c{j}" for j in indices if j not in double_columns] or None,
            "columns": types,
            "max_line_size": MAX_LINE_LENGTH,
            "parallel": self.is_parallel,
        }
        arguments = [f"{k} = {_format_literal(v)}" for k, v in options.items() if v is not None]
        return f"read_csv({_format_literal(glob.escape(self.path))}, {', '.join(arguments)})"

    def _execute_select(self, selected: list[str], source: str) -> Iterator[pa.RecordBatch]:
        aliases = ", ".join(f"{expression} AS r{k}" for k, expression in enumerate(selected))
        with duckdb.connect(config={"threads": self.n_threads, **_OFFLINE_CONFIG}) as connection:
            connection.execute("SET enable_progress_bar = false")
            relation = connection.sql(f"SELECT {aliases} FROM {source}")
            yield from relation.to_arrow_reader(compute_batch_size(max(len(selected) - 1, 1)))

    def _build_boolean_sql(self, column: str) -> str:
        """Return SQL that converts a text column of true and false, and rejects other values."""
        # The exact comparisons handle the common spellings faster than the general case.
        spellings = ("True", "False", "true", "false", "TRUE", "FALSE")
        cases = " ".join(f"WHEN {column} = '{text}' THEN {text}" for text in spellings)
        return (
            f"CASE {cases} WHEN lower(trim({column})) IN ('true', 'false') "
            f"THEN lower(trim({column})) = 'true' ELSE {self._build_rejection_sql(column)} END"
        )

    def _build_number_sql(self, column: str) -> str:
        """Return SQL that converts a text column to DOUBLE, and rejects a misplaced `thousands`.

        DuckDB's own option deletes that mark at any position, which turns 2.5 into 25.
        """
        digits, is_valid = column, "true"
        if thousands := self.thousands:
            text, mark = f"trim({column})", _format_literal(thousands)
            pattern = rf"[+-]?[1-9]\d{{0,2}}(\x{{{ord(thousands):x}}}\d{{3}})+(\{self.decimal}\d*)?"
            digits = f"replace({text}, {mark}, '')"
            is_valid = f"NOT contains({text}, {mark}) OR regexp_full_match({text}, '{pattern}')"
        if self.decimal == ",":
            digits = f"translate({digits}, ',.', '.,')"
        conversion = f"CASE WHEN {is_valid} THEN TRY_CAST({digits} AS DOUBLE) END"
        return f"coalesce({conversion}, {self._build_rejection_sql(column)})"

    def _build_rejection_sql(self, column: str) -> str:
        """Return SQL that gives NULL for `null_tokens`, and otherwise DuckDB's conversion error."""
        error = f"""error('column "{column}". Could not convert string "' || {column} || '" to')"""
        tokens = _format_literal(self.null_tokens)
        return f"CASE WHEN {column} IN {tokens} THEN NULL ELSE {error} END"


def _format_literal(value: object) -> str:
    """Return `value` as a SQL literal."""
    if isinstance(value, list):
        return f"[{', '.join(map(_format_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k}: {_format_literal(v)}" for k, v in value.items()) + "}"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)
