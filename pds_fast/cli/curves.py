"""The ``curves`` subcommand, which plots the learning curves of binary logistic regression."""

from argparse import Namespace

import numpy as np

from pds_fast.cli.formatting import CommandResult, as_json_value, format_table
from pds_fast.cli.inputs import open_scan
from pds_fast.datasets.in_memory import encode_dataset
from pds_fast.datasets.statistics_pass import StatisticsPass
from pds_fast.logistic_model.learning_curves import compute_stratified_order, learning_curves
from pds_fast.utils.atomic_write import open_atomic
from pds_fast.utils.optional_imports import import_optional

Figure = import_optional("matplotlib.figure", "cli").Figure


def run_command(arguments: Namespace) -> CommandResult:
    with open_scan(arguments) as (files, _):
        table, encoder = StatisticsPass(files).read_all_rows()
    if len(classes := encoder.classes.tolist()) > 2:
        raise ValueError(f"learning curves require two classes, but there are {len(classes)}")
    if arguments.validation:
        with open_scan(arguments, arguments.validation) as (files, _):
            validation_pass = StatisticsPass(files, None, encoder.features.schema, encoder.classes)
            splits = [(table, encoder), validation_pass.read_all_rows()]
        if splits[1][1].classes.tolist() != classes:
            raise ValueError(f"the validation data must have the classes {classes}")
    else:
        order = compute_stratified_order(encoder.encode_targets(table).y)
        split_rows = np.split(order, [table.n_rows * 3 // 4])
        splits = [(table.take_rows(np.sort(rows)), encoder) for rows in split_rows]
    train, validation = (encode_dataset(*split, 1) for split in splits)

    data = (train.X, train.row_data.y, validation.X, validation.row_data.y)
    curves = learning_curves(*data, points=arguments.points)
    figure = Figure(layout="constrained")
    curves.plot(figure.subplots())
    extension = arguments.output.lower().rpartition(".")[2]
    with open_atomic(arguments.output) as file:
        figure.savefig(file, format=extension if extension in ("pdf", "svg") else "png", dpi=120)
    series = {"rows": curves.var, "training": curves.error_tr, "validation": curves.error_cv}
    json_fields = {name: as_json_value(values) for name, values in series.items()}
    errors = format_table([list(json_fields), *zip(*json_fields.values(), strict=True)])
    text = f"cross entropy in bits\n\n{errors}\n\nsaved {arguments.output}"
    return CommandResult(json_fields | {"output": arguments.output}, text)
