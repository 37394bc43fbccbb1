"""The ``evaluate`` subcommand, which compares a model's predictions with known labels."""

from argparse import Namespace

import numpy as np

from pds_fast.cli.formatting import CommandResult, as_json_value, format_row_count, format_table
from pds_fast.cli.inputs import open_scan
from pds_fast.cli.metrics import Metrics
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.encoding.levels import find_class_indices
from pds_fast.io.open import open_reader
from pds_fast.model import load
from pds_fast.parallel.cpu_count import get_thread_count

_TITLES = {"f1": "F1", "auc": "AUC", "log_loss": "log loss"}


def run_command(arguments: Namespace) -> CommandResult:
    model, y_true, scores = load(arguments.model), [], []
    with open_scan(arguments) as (files, _):
        files = files.with_classes(model.classes)
        reader = open_reader(files, model.encoder.schema, get_thread_count(), labeled=True)
        encode = FeatureEncoder(reader.schema).encode_table
        for table, _ in reader.read_complete_batches():
            assert table.labels is not None
            y_true.append(
                table.labels.map_codes(find_class_indices(table.labels.levels, model.classes))
            )
            scores.append(model.decision_function(encode(table)))
    if not y_true:
        raise ValueError(f"{files.paths[0]} has no rows to evaluate")
    metrics = Metrics.from_scores(
        np.concatenate(y_true), np.concatenate(scores), model.loss == "logistic"
    )

    labels, n_rows = as_json_value(model.classes), int(metrics.confusion.sum())
    overall = metrics.compute_overall()
    json_fields = {
        "rows": n_rows,
        "dropped_rows": reader.n_dropped,
        **{name: as_json_value(value) for name, value in overall.items()},
        "classes": labels,
        "per_class": {name: as_json_value(values) for name, values in metrics.per_class.items()},
        "confusion_matrix": as_json_value(metrics.confusion),
    }
    names = list(map(str, labels))
    scope = f"for class {labels[1]!r}" if len(labels) == 2 else "averaged over the classes"
    class_rows = zip(names, *metrics.per_class.values(), strict=True)
    confusion_rows = zip(names, *metrics.confusion.T.tolist(), strict=True)
    row_count = format_row_count(n_rows, reader.n_dropped)
    titles = [_TITLES.get(name, name) for name in metrics.per_class]
    sections = [
        f"{row_count}; precision, recall, F1 and AUC are {scope}",
        format_table([_TITLES.get(name, name), value] for name, value in overall.items()),
        format_table([["class", *titles], *class_rows]),
        format_table([["actual \\ predicted", *names], *confusion_rows]),
    ]
    return CommandResult(json_fields, "\n\n".join(sections))
