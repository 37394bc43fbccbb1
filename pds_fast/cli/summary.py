"""The ``summary`` subcommand, which prints a model's coefficients or its inference table."""

from argparse import Namespace
from typing import Any

from pds_fast.cli.formatting import CommandResult, as_json_value, format_table
from pds_fast.cli.inputs import open_scan
from pds_fast.model import Model, load


def run_command(arguments: Namespace) -> CommandResult:
    model = load(arguments.model)
    if not arguments.data:
        return _list_coefficients(model)
    with open_scan(arguments) as (files, _):
        summary = model.summary(files)
    names = ("names", "classes", "params", "std_errors", "z_values", "p_values", "odds_ratios")
    json_fields = _get_json_fields(summary, *names, "n_rows", "log_likelihood", "aic", "note")
    json_fields["conf_int"] = as_json_value(summary.conf_int())
    return CommandResult(json_fields, repr(summary))


def _list_coefficients(model: Model) -> CommandResult:
    names = ("loss", "C", "l1_ratio", "converged", "n_iter", "objective", "classes")
    json_fields = _get_json_fields(model, *names, "intercept", "coef")
    labels = json_fields["classes"]
    heading = ["", "coefficient"] if len(labels) == 2 else ["", *map(str, labels)]
    rows = zip(model.coef_names, *model.coef, strict=True)
    table = format_table([heading, ["intercept", *model.intercept], *rows])
    scope = f"{labels[1]!r} against {labels[0]!r}" if len(labels) == 2 else f"{len(labels)} classes"
    text = f"{model.loss} model of {scope}\n\n{table}"
    return CommandResult(json_fields | {"names": model.coef_names}, text)


def _get_json_fields(instance: object, *names: str) -> dict[str, Any]:
    return {name: as_json_value(getattr(instance, name)) for name in names}
