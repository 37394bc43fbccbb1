"""Compare pds_fast with scikit-learn on a data file or, by default, on flight delays."""

import argparse
import statistics
import sys
import timeit
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import pds_fast
from benchmarks.datasets import LabeledData, load_flights
from pds_fast.cli.arguments import add_reading_arguments
from pds_fast.cli.inputs import open_scan
from pds_fast.cli.main import print_diagnostic
from pds_fast.cli.metrics import Metrics
from pds_fast.datasets.statistics_pass import StatisticsPass


def load_encoded_file(arguments: argparse.Namespace) -> LabeledData:
    """Load the file as an encoded matrix, so that both libraries receive the same input."""
    with open_scan(arguments) as (scan, _):
        dataset = StatisticsPass(scan).load_into_memory().dataset
    n_rows, n_columns = dataset.X.n_rows, dataset.X.n_columns
    columns = [dataset.X.get_column(j) for j in range(n_columns)]
    row_indices = [np.arange(n_rows) if indices is None else indices for _, indices in columns]
    indptr = np.cumsum([0, *map(len, row_indices)])
    values = np.concatenate([values for values, _ in columns], dtype=np.float64)
    X = sparse.csc_matrix((values, np.concatenate(row_indices), indptr), (n_rows, n_columns))
    return X.tocsr() if dataset.X.is_sparse else X.toarray("C"), dataset.row_data.y.astype(int)


def compare_libraries(title: str, X: Any, y: np.ndarray) -> None:
    """Print each library's fit time, and its metrics on a held-out fifth of the rows."""
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0, stratify=y)
    pds_fast.show_config()
    print(f"\n{title} {len(y):,} rows, {X.shape[1]:,} unscaled columns.")
    print(f"Metrics are computed on {len(y_test):,} held-out rows.\n")
    print(f"{'':32}{'fit':>12}{'accuracy':>10}{'AUC':>8}{'log loss':>10}")

    def report_fit(name: str, fit: Callable[[], Any]) -> float:
        model, times = fit(), [timeit.timeit(fit, number=1)]
        if times[0] < 2:
            times += timeit.repeat(fit, number=1, repeat=4)
        seconds = statistics.median(times)
        metrics = Metrics.from_scores(
            y_test, model.decision_function(X_test), logistic=True
        ).compute_overall()
        accuracy, auc, loss = (metrics[key] for key in ("accuracy", "auc", "log_loss"))
        print(f"{name:32}{seconds * 1000:9.1f} ms{accuracy:10.4f}{auc:8.4f}{loss:10.5f}")
        return seconds

    seconds = report_fit("pds_fast", lambda: pds_fast.fit(X, y))
    solver = "newton-cholesky" if X.shape[1] * y.max() < 2000 else "newton-cg"
    with warnings.catch_warnings(action="ignore"):
        sklearn_seconds = report_fit(
            f"scikit-learn ({solver})", lambda: LogisticRegression(solver=solver).fit(X, y)
        )
    print(f"\npds_fast was {sklearn_seconds / seconds:.1f} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--target", type=lambda name: name or None)
    add_reading_arguments(parser, training=True, weighted=False)
    arguments = parser.parse_args()
    try:
        if arguments.data:
            compare_libraries(f"{arguments.data}:", *load_encoded_file(arguments))
        else:
            compare_libraries("Is a flight over 15 minutes late?", *load_flights())
    except (ValueError, OSError) as error:
        print_diagnostic("error", error, parser)
        sys.exit('Pass options in OPTIONS, as in: make demo ... OPTIONS="--categorical city"')


if __name__ == "__main__":
    main()
