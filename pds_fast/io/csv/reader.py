"""Reads the CSV files of a scan, and reports totals rows, empty rows and the lines of labels."""

from collections import Counter
from collections.abc import Iterator

from pds_fast.encoding.levels import Level
from pds_fast.exceptions import warn_user
from pds_fast.io.columnar_reader import ColumnarReader
from pds_fast.io.csv.file import CsvFile, CsvSettings
from pds_fast.io.csv.header_detection import HeaderHints
from pds_fast.io.csv.sniffer import sniff_csv
from pds_fast.io.csv.totals_row import TotalsRowDetector
from pds_fast.io.reader import Batch
from pds_fast.io.scan import DEFAULT_MISSING_TOKENS
from pds_fast.io.text_values import normalize_cell


class CsvReader(ColumnarReader[CsvFile]):
    def __post_init__(self) -> None:
        schema = self.fitted_schema
        self._fitted_levels = set[Level]().union(*(schema.levels.values() if schema else ()))
        self._decimal_marks, self._empty_row_counts = set[str](), Counter[str]()
        super().__post_init__()

    def open_file(self, path: str) -> CsvFile:
        scan, levels, dialect = self.scan, self._fitted_levels, self._dialect
        model_names = (self.fitted_schema and self.fitted_schema.names) or ()
        feature_names = model_names or [*(scan.features or ()), *scan.ignore]
        expected_names = [*self._target_and_weight, *feature_names, *self.keep]
        hints = HeaderHints(expected_names, model_names, () if model_names else levels)
        token_values = [*scan.label_tokens, *levels.intersection(DEFAULT_MISSING_TOKENS)]
        settings = CsvSettings(
            dialect,
            self.n_threads,
            allow_missing_tokens=self.labeled or scan.drop_missing,
            preserve_tokens=bool(self.keep or dialect.not_missing or token_values),
            decimal_marks=self._decimal_marks,
        )
        return CsvFile(sniff_csv(path, dialect, hints), self._partition_keys, settings)

    def finish_pass(self) -> None:
        if (counts := +self._empty_row_counts) and not self.labeled:  # Unary plus drops zeros.
            warn_user(
                f"skipped {counts.total():,} empty row{'s' * (counts.total() > 1)} between the data"
                f" rows of {next(iter(counts))}{' and other files' * (len(counts) > 1)}; an empty "
                "row gets no prediction, so later predictions are offset from their rows"
            )
        super().finish_pass()

    def _read_tables(self, file: CsvFile) -> Iterator[Batch]:
        detector = TotalsRowDetector(file.sniff_result)
        for table, kept in super()._read_tables(file):
            if self.labeled:
                detector.add_table(table)
            yield table, kept
        detector.raise_if_found()
        self._empty_row_counts[file.path] = file.empty_row_count

    def _locate_label(self, label: str) -> str:
        for file in map(self.open_file, self.scan.paths):
            if (j := file.find_column(self._target_and_weight[0])) in file.partition_keys:
                continue
            if match := file.sniff_result.find_cell(j, lambda cell: normalize_cell(cell) == label):
                return f"on line {match[0]} of {file.path}"
        return super()._locate_label(label)
