"""Defines the command-line arguments, and maps the library's options to their flags."""

import argparse
import csv
from functools import partial
from typing import Any, NoReturn

from pds_fast import __version__
from pds_fast.exceptions import Option

_WEIGHT_OPTIONS = {"weight", "class_weight"}
_SOLVER_OPTIONS = _WEIGHT_OPTIONS | {"C", "cv", "l1_ratio", "fit_intercept", "tol", "max_iter"}
_FIXED_STEP_OPTIONS = {"step_size", "C", "max_iter"}
FITTERS = {
    "logistic": ("logistic regression; multinomial for three or more classes", _SOLVER_OPTIONS),
    "hinge": ("a linear SVM", _SOLVER_OPTIONS - {"l1_ratio"}),
    "squared-hinge": ("a linear SVM with the squared hinge loss", _SOLVER_OPTIONS),
    "least-squares": ("least squares on the logits of the labels", _WEIGHT_OPTIONS | {"delta"}),
    "orthogonal-ig": ("the split of one column with the highest information gain", {"min_side"}),
    "gradient-ig": ("an oblique split, by gradient ascent on information gain", {"max_iter"}),
    "gradient-cross-entropy": ("logistic regression with a fixed step size", _FIXED_STEP_OPTIONS),
    "gradient-svm": ("a linear SVM with a fixed step size", _FIXED_STEP_OPTIONS),
    "softmax": ("softmax regression with a fixed step size", _FIXED_STEP_OPTIONS),
}
"""Maps each fitter to its description and the options that it accepts."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"pds-fast: error: {message}; see {self.prog} --help\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. Its result holds the subcommand's own parser as `subparser`."""
    description = "Fit linear classifiers to CSV, Parquet and svmlight files of any size."
    parser = _Parser(prog="pds-fast", description=description)
    parser.add_argument("--version", action="version", version=f"pds-fast {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_subcommand(usage: str, purpose: str, example: str, epilog: str = "") -> Any:
        name = usage.split()[0]
        subparser = subparsers.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=f"{epilog}example:\n  pds-fast {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            usage=f"pds-fast {usage} [options]",
            allow_abbrev=False,
        )
        subparser.set_defaults(subparser=subparser)
        add = subparser.add_argument
        if usage.startswith(f"{name} MODEL"):
            add("model", metavar="MODEL", help="a model file that fit saved")
        nargs = "*" if name == "summary" else "+"
        add("data", metavar="DATA", nargs=nargs, help="files, directories or glob patterns")
        add("-t", "--target", metavar="COL", help="the label column")
        add("--json", action="store_true", help="print the result as JSON")
        add("--threads", type=positive_int, metavar="N", help="default: every usable CPU")
        return subparser

    fitters = "".join(f"  {name:24}{purpose}\n" for name, (purpose, _) in FITTERS.items())
    fit = add_subcommand(
        "fit DATA --target COL -o MODEL",
        "fit a model, and save it",
        "flights.csv --target late --categorical carrier,origin -o late.pds",
        f"fitters (the first four accept files larger than memory):\n{fitters}\n",
    )
    fit.add_argument("-o", "--output", metavar="MODEL", required=True, help="the model file")
    _add_fitting_arguments(fit.add_argument_group("fitting"))

    predict = add_subcommand(
        "predict MODEL DATA [-o FILE]",
        "write the predicted label and probabilities of each row, in input order",
        "late.pds today.csv --keep flight -o predictions.csv",
    )
    formats = "a .csv, .tsv, .jsonl, .csv.gz or .parquet file (default: standard output)"
    predict.add_argument("-o", "--output", metavar="FILE", help=formats)
    _add_list_argument(predict, "--keep", "columns to copy to the output")

    evaluate = add_subcommand(
        "evaluate MODEL DATA --target COL",
        "compare a model's predictions with known labels",
        "late.pds test.csv --target late",
    )
    summary = add_subcommand(
        "summary MODEL [DATA --target COL]",
        "show a model's coefficients and, given its training data, their standard errors",
        "late.pds flights.csv --target late",
    )
    curves = add_subcommand(
        "curves DATA --target COL -o PNG",
        "plot the learning curves of binary logistic regression",
        "flights.csv --target late -o curves.png",
    )
    add = curves.add_argument
    add("-o", "--output", metavar="PNG", required=True, help="the image file")
    add("--validation", nargs="+", metavar="DATA", help="default: a random quarter of the rows")
    add("--points", type=int, default=20, metavar="N", help="default: 20")

    for subparser in (fit, predict, evaluate, summary, curves):
        training, weighted = subparser in (fit, curves), subparser in (fit, summary)
        add_reading_arguments(subparser.add_argument_group("reading"), training, weighted)
    return parser


def _add_fitting_arguments(group: Any) -> None:
    add = group.add_argument
    add(
        "--fitter",
        "--loss",
        type=lambda name: name.replace("_", "-"),
        choices=FITTERS,
        default="logistic",
        metavar="NAME",
        help="one of the fitters below (default: logistic)",
    )
    strength = "the inverse penalty strength; inf for none, auto to cross-validate (default: 1)"
    add("-C", "--C", type=_parse_c, help=strength)
    add("--folds", dest="cv", type=int, metavar="N", help="the fold count of -C auto (default: 5)")
    add("--l1-ratio", type=float, metavar="R", help="from 0 for L2 (default) to 1 for L1")
    disable = {"action": "store_false", "default": None}
    add("--no-intercept", dest="fit_intercept", help="fit no intercept", **disable)
    add("--class-weight", choices=["balanced"], help="give each class the same total weight")
    add("--tol", type=float, help="the tolerance on the relative optimality gap")
    add("--max-iter", type=int, metavar="N", help="the maximum number of iterations")
    add("--step-size", type=float, metavar="S", help="required by the fixed-step fitters")
    add("--delta", type=float, metavar="D", help="the label smoothing of least-squares")
    add("--min-side", type=int, metavar="N", help="the minimum row count on each side of a split")


def add_reading_arguments(group: Any, training: bool, weighted: bool) -> None:
    """Add the options of `scan` to `group`. Each destination is the name of its parameter."""
    add, add_list = group.add_argument, partial(_add_list_argument, group)
    add_list("--features", "columns to use (default: all others)")
    add_list("--ignore", "columns to exclude")
    if training:
        add_list("--categorical", "columns to one-hot encode")
    if weighted:
        add("--weight", metavar="COL", help="the column of sample weights")
    add("--drop-missing", action="store_true", help="drop the rows that have a missing value")
    add_list("--missing", "missing-value tokens besides NA, NULL etc.; saved in the model")
    add_list("--not-missing", "default tokens to read as levels or labels, such as NA")
    add("--no-header", dest="header", action="store_false", help="name the CSV columns x0, x1, ...")
    add("--separator", metavar="CHAR", help="the CSV separator, or 'tab' (default: detected)")
    add("--decimal", metavar="CHAR", help="the decimal mark, . or , (default: detected)")
    add("--thousands", metavar="CHAR", help="the thousands separator (default: none)")
    add("--encoding", default="utf-8", metavar="NAME", help="a Python codec (default: utf-8)")
    add("--keep-case", action="store_true", help="treat Yes and yes as distinct labels or levels")
    add("--first-index", type=int, choices=[0, 1], help="svmlight index base (default: as fitted)")


def format_option(option: Option, parser: argparse.ArgumentParser) -> str:
    """Return `option` as a flag of `parser`, or in its Python form if no flag expresses it."""
    alias = "--" + option.parameter.replace("_", "-")
    for action in parser._actions:
        if (flags := action.option_strings) and (action.dest == option.parameter or alias in flags):
            flag = alias if alias in flags else flags[-1]
            if option.value is None or (action.nargs == 0 and option.value == action.const):
                return flag
            if action.nargs != 0:
                return f"{flag}={option.value}"
    return str(option)


def _add_list_argument(group: Any, flag: str, description: str) -> None:
    group.add_argument(flag, type=_parse_list, action="extend", metavar="A,B", help=description)


def positive_int(text: str) -> int:
    """Parse an argument. As with `int`, argparse shows this function's name in its error."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _parse_c(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, inf or auto, not {text!r}") from None


def _parse_list(text: str) -> list[str]:
    """Split `text` at commas. An item that contains a comma must be in double quotes."""
    return next(csv.reader([text], skipinitialspace=True), [])
