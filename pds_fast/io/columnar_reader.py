"""Selects the features, labels and sample weights by name, from files that have named columns."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from pds_fast.encoding.categorical import CategoricalColumn
from pds_fast.encoding.schema import Schema
from pds_fast.encoding.table import Table
from pds_fast.exceptions import Option, OptionError
from pds_fast.io.columnar import ColumnarFile, normalize_column_name
from pds_fast.io.hive import find_partition_keys
from pds_fast.io.label_checks import check_labels
from pds_fast.io.missing_tokens import MissingTokens
from pds_fast.io.reader import Batch, BatchReader, translate_read_errors
from pds_fast.io.text_values import CaseConflictChecker, parse_text_labels
from pds_fast.matrices.missing import MissingValueReport
from pds_fast.utils.typing import Array
from pds_fast.utils.validation import as_float64_array


class ColumnarReader[File: ColumnarFile](BatchReader):
    """The base class of the readers of formats with named columns. See `open_file`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        scan, schema = self.scan, self.fitted_schema
        if self.labeled and scan.target is None:
            raise OptionError("name the label column with the ", Option("target"), " option")
        self._is_headerless = self.is_text and not scan.dialect.header
        # A prediction needs these columns only to exclude them when it matches by position.
        needs_target = self.labeled or not (schema and schema.names) or self._is_headerless
        names = (scan.target, scan.weight) if needs_target else ()
        self._target_and_weight = [name for name in names if name is not None]
        self._dialect = scan.dialect.add_missing_tokens(schema.missing_tokens if schema else ())
        self._missing_tokens = MissingTokens(self._dialect, self.is_text)
        self._partition_keys = find_partition_keys(scan.paths)
        self._label_counts, self._is_first_pass = Counter[Any](), True
        with translate_read_errors(scan.paths[0]):
            self._first_file = self.open_file(scan.paths[0])
        self.schema = schema or self._infer_schema(self._first_file)
        size_ratio = self.expected_bytes / os.path.getsize(scan.paths[0])
        self.expected_rows = int(self._first_file.expected_rows * size_ratio)
        self.expected_bytes = 8 * self.expected_rows * (self.schema.n_inputs + 2)
        self._case_checkers = list(map(CaseConflictChecker, [*self.schema.levels.values(), ()]))

    @abstractmethod
    def open_file(self, path: str) -> File:
        """Read the column names and other metadata of one file."""

    def read_file(self, path: str) -> Iterator[Batch]:
        file = self._first_file if path == self._first_file.path else self.open_file(path)
        return self._read_tables(file)

    def parse_labels(self, labels: Array) -> Array:
        file, target = self._first_file, self._target_and_weight[0]
        target_index = file.find_column(target)
        is_declared = target_index in map(file.find_column, self.scan.categorical)
        if not is_declared and target_index not in file.categorical_indices:
            counts = {str(label): self._label_counts[label] for label in labels.tolist()}
            check_labels(counts, target, self._locate_label, strict=self.is_text)
        if not self.is_text:
            return labels
        return labels.astype(str) if is_declared else parse_text_labels(labels)

    def raise_if_missing(self, report: MissingValueReport) -> None:
        try:
            report.raise_if_missing()
        except OptionError as error:
            raise OptionError(*error.parts, *self._missing_tokens.describe_replaced()) from None

    def finish_pass(self) -> None:
        self._is_first_pass = False
        if self.scan.drop_missing:
            self._missing_tokens.warn_about_dropped_codes()

    def _read_tables(self, file: File) -> Iterator[Batch]:
        schema, inputs, tokens = self.schema, self._find_inputs(file), self._missing_tokens
        if len(set(inputs)) < len(inputs):
            raise ValueError(f"two features of the model match the same column of {file.path}")
        # Each of these is a list of column indices; `target` and `weight` have at most one.
        numeric = [inputs[j] for j in schema.numeric_indices]
        categorical = [inputs[j] for j in schema.levels]
        indices = list(map(file.find_column, self._target_and_weight)) if self.labeled else []
        target, weight, kept = indices[:1], indices[1:], list(map(file.find_column, self.keep))
        fitted_levels = [*schema.levels.values(), self.scan.label_tokens]

        other = categorical + target + kept
        for batch in file.read_columns(numeric + weight, other, keys_as_text=self.is_text):
            columns = []
            for k, j in enumerate(categorical + target):
                name, column = file.names[j], file.as_categorical(batch[j], is_target=j in target)
                columns.append(column := tokens.mask_levels(column, name, fitted_levels[k]))
                if self.is_text and not self.scan.keep_case:
                    self._case_checkers[k].check_values(column.levels, name, file.path)
            arrays = [
                tokens.mask_numbers(file.as_numeric(batch[j], j), file.names[j])
                for j in numeric + weight
            ]
            labels = columns.pop() if target else None
            sample_weight = as_float64_array(arrays.pop()) if weight else None
            if labels is not None and self._is_first_pass:
                self._count_labels(labels)
            table = Table(schema, len(batch[inputs[0]]), arrays, columns, labels, sample_weight)
            yield table, [batch[j] for j in kept]

    def _count_labels(self, labels: CategoricalColumn) -> None:
        if len(labels.levels) == 2 and labels.codes.min() >= 0:  # This is faster than bincount.
            second_count = np.count_nonzero(labels.codes)
            counts = np.array([len(labels.codes) - second_count, second_count])
        else:
            codes = labels.codes.astype(np.intp) + 1  # A missing label has the code -1.
            counts = np.bincount(codes, minlength=len(labels.levels) + 1)[1:]
        self._label_counts.update(dict(zip(labels.levels.tolist(), counts.tolist(), strict=True)))

    def _locate_label(self, label: str) -> str:
        """Return a phrase that gives the location of the first row with `label`."""
        return f"in {self.scan.paths[0]}" + " or a later file" * (len(self.scan.paths) > 1)

    def _select_features(self, file: File) -> list[int]:
        """Return the indices of the columns that the options of the scan select as features."""
        excluded = set(map(file.find_column, [*self._target_and_weight, *self.scan.ignore]))
        if self.scan.features is None:
            categorical_names = set(map(normalize_column_name, self.scan.categorical))
            excluded |= file.pandas_indices
            for j, key in file.partition_keys.items():
                if key.is_constant and normalize_column_name(key.name) not in categorical_names:
                    excluded.add(j)
            return [j for j, name in enumerate(file.names) if name and j not in excluded]
        selected = list(dict.fromkeys(map(file.find_column, self.scan.features)))
        if conflicts := excluded.intersection(selected):
            name = file.names[min(conflicts)]
            raise ValueError(f"{name!r} cannot be a feature and also the target, weight or ignored")
        return selected

    def _infer_schema(self, file: File) -> Schema:
        if not (features := self._select_features(file)):
            raise ValueError(f"{file.path} has no columns left to use as features")
        if len(set(map(file.find_column, self._target_and_weight))) < len(self._target_and_weight):
            raise OptionError(Option("target"), " and ", Option("weight"), " name the same column")
        categorical = file.categorical_indices.union(map(file.find_column, self.scan.categorical))
        levels = {k: () for k, j in enumerate(features) if j in categorical}
        names = tuple(file.names[j] for j in features)
        return Schema(len(names), names, levels, missing_tokens=self._dialect.extra_missing)

    def _find_inputs(self, file: File) -> list[int]:
        """Match the model's columns by name or, if the model or the file has none, by position."""
        names, n_inputs = self.schema.names, self.schema.n_inputs
        if names and (not self._is_headerless or set(names) <= set(file.names)):
            return list(map(file.find_column, names))
        if len(features := self._select_features(file)) != n_inputs:
            message = f"the model has {n_inputs} columns{' and no names' * (not names)}, but "
            message += f"{file.path} has {len(features)}; select them with the "
            raise OptionError(message, Option("features"), " or ", Option("ignore"), " option")
        return features
