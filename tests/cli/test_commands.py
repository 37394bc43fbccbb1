"""The subcommands give the same results as the library, and report errors on one line."""

import csv
import json
import os
import pty
import subprocess
import sys
import termios

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import pds_fast as pds
from pds_fast.cli.arguments import build_parser, format_option
from pds_fast.cli.main import main
from pds_fast.exceptions import Option
from tests.problems import (
    assert_same_fit,
    encode_with_pandas,
    make_gaussian_problem,
    make_shop_table,
)

SHOP_ARGS = "shops.csv --target y --categorical city,shop"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capfd):
    """Return a function that runs the command in a directory that contains shops.csv.

    The function returns standard output or, for a nonzero `status`, standard error.
    """
    monkeypatch.chdir(tmp_path)
    X, y = make_shop_table(3000)
    X.assign(y=y).to_csv("shops.csv", index=False)

    def run_line(line, status=0):
        try:
            assert main(line.split()) == status
        except SystemExit as error:
            assert error.code == status  # noqa: PT017
        out, err = capfd.readouterr()
        if status:
            assert (out, err.count("\n"), err[:17]) == ("", 1, "pds-fast: error: ")
            return err
        return json.loads(out) if "--json" in line and "predict" not in line else out

    return run_line


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        (
            "--fitter squared-hinge -C 0.1 --l1-ratio 1",
            {"loss": "squared_hinge", "C": 0.1, "l1_ratio": 1},
        ),
        ("--no-intercept --tol 1e-9", {"fit_intercept": False, "tol": 1e-9}),
        ("--loss hinge --class-weight balanced", {"loss": "hinge", "class_weight": "balanced"}),
    ],
)
def test_fit_matches_library(run_command, line, options):
    result = run_command(f"fit {SHOP_ARGS} -o m {line} --json")
    expected = pds.fit(*make_shop_table(3000), categorical=["city", "shop"], **options)
    assert_same_fit(pds.load("m"), expected)
    assert (result["rows"], result["classes"], result["converged"]) == (3000, ["no", "yes"], True)


def fit_softmax(X, y):
    regression = pds.SoftmaxRegression(X, np.eye(2)[y], 3, 2)
    for _ in range(7):
        regression.train(0.001, L2_reg=1.0)
    return np.diff(np.vstack([regression.b, regression.W]))[:, 0]


FIXED_STEP_CONF = pds.IterationConf(alpha=1, max_iter=2000)
CLASSIC_FITTERS = {
    "least-squares --delta 0.01": lambda X, y: pds.fitting_logit_mean_square(X, y, 0.01),
    "orthogonal-ig --min-side 140": lambda X, y: pds.fitting_orthogonal_ig(X, y, 140),
    "gradient-ig": lambda X, y: pds.fitting_gradient_ig(X, y, pds.fitting_orthogonal_ig(X, y)),
    "gradient-cross-entropy --step-size 1": lambda X, y: pds.fitting_gradient_cross_entropy(
        X, y, conf=FIXED_STEP_CONF
    ),
    "gradient-svm --step-size 0.1 --max-iter 9": lambda X, y: pds.fitting_gradient_svm(
        X, y, conf=pds.IterationConf(alpha=0.1, max_iter=9, min_error=0)
    ),
    "softmax --step-size 0.001 --max-iter 7": fit_softmax,
}


@pytest.mark.parametrize("fitter", CLASSIC_FITTERS)
def test_classic_fitter_matches_library(run_command, fitter):
    X, y = make_gaussian_problem(300, 3)
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_parquet("t")
    run_command(f"fit t -t y -o m --fitter {fitter}")
    model = pds.load("m")
    assert_allclose(np.r_[model.intercept, *model.coef], CLASSIC_FITTERS[fitter](X, y), rtol=1e-6)
    result = run_command("evaluate m t -t y --json")
    assert result["accuracy"] > 0.55
    assert (result["log_loss"] is None) == ("-ig" in fitter or "svm" in fitter)


@pytest.mark.parametrize("output", ["p.csv", "p.csv.gz", "p.TSV", "p.tsv.gz", "p.parquet"])
def test_predict_keeps_row_order_and_matches_names(run_command, small_streaming_buffers, output):
    run_command(f"fit {SHOP_ARGS} -o m")
    X = make_shop_table(40_000, seed=1)[0].assign(id=lambda frame: frame.index)
    X[X.columns[::-1]].rename(columns=str.upper).to_csv("new.csv", sep=";", index=False)
    assert "40,000 rows" in run_command(f"predict m new.csv --keep id -o {output}")
    separator = "," if "csv" in output else "\t"
    table = pd.read_parquet(output) if "parquet" in output else pd.read_csv(output, sep=separator)
    assert_array_equal(table.id.astype(int), X.id)
    assert_array_equal(table.prediction, pds.load("m").predict(X))
    assert_allclose(table[["probability_no", "probability_yes"]], pds.load("m").predict_proba(X))


def test_predict_prints_csv_or_json(run_command):
    run_command(f"fit {SHOP_ARGS} -o m --fitter squared-hinge")
    rows = list(csv.DictReader(run_command("predict m shops.csv").splitlines()))
    objects = list(map(json.loads, run_command("predict m shops.csv --json").splitlines()))
    assert [row | {"score": float(row["score"])} for row in rows] == objects
    assert len(rows) == 3000


def test_predict_error_preserves_existing_output(run_command, small_streaming_buffers, tmp_path):
    run_command(f"fit {SHOP_ARGS} -o m")
    make_shop_table(40_000)[0].to_csv("new.csv", index=False)
    with open("new.csv", "a") as file:
        file.write("Oslo,,001,5\n")
    (tmp_path / "p.csv").write_text("old")
    assert "data row 40001, column 'price'" in run_command("predict m new.csv -o p.csv", 1)
    assert (tmp_path / "p.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["m", "new.csv", "p.csv", "shops.csv"]
    assert "(1 more had missing" in run_command("predict m new.csv -o p.csv --drop-missing")


def test_predict_escapes_spreadsheet_formulas(run_command, tmp_path):
    (tmp_path / "t").write_text('x,=id,y\n1,@a,"=SUM(1,""2"")"\n-1,-5,+yes\n')
    run_command("fit t -t y --ignore =id -o m")
    rows = list(csv.reader(run_command("predict m t --keep =id").splitlines()))
    assert [row[:2] for row in rows] == [
        ["'=id", "prediction"],
        ["'@a", '\'=SUM(1,"2")'],
        ["-5", "'+yes"],
    ]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_evaluate_agrees_with_scikit_learn(run_command, n_classes):
    X, y = make_shop_table(3000, n_classes)
    X.assign(y=y).to_csv("t", index=False)
    run_command("fit t -t y --features city --categorical city -o m")  # This gives tied scores.
    result, model = run_command("evaluate m t -t y --json"), pds.load("m")
    predicted, probabilities = model.predict(X), model.predict_proba(X)
    averaging = {"average": "macro"} if n_classes > 2 else {"pos_label": "yes"}
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted),
        "precision": metrics.precision_score(y, predicted, zero_division=0, **averaging),
        "recall": metrics.recall_score(y, predicted, **averaging),
        "f1": metrics.f1_score(y, predicted, **averaging),
        "auc": metrics.roc_auc_score(
            y, probabilities if n_classes > 2 else probabilities[:, 1], multi_class="ovr"
        ),
        "log_loss": metrics.log_loss(y, probabilities),
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert_array_equal(result["confusion_matrix"], metrics.confusion_matrix(y, predicted))
    assert f"{expected['auc']:#.5g}" in run_command("evaluate m t -t y")


def test_summary_matches_library(run_command):
    run_command(f"fit {SHOP_ARGS} -o m -C inf --ignore shop")
    X, y = make_shop_table(3000)
    expected = pds.load("m").summary(X, y)
    assert_allclose(
        run_command("summary m shops.csv -t y --json")["std_errors"], expected.std_errors
    )
    assert run_command("summary m shops.csv -t y").strip() == str(expected)
    assert "city=São Paulo" in run_command("summary m")
    assert run_command("summary m --json")["C"] is None


def test_curves_match_library(run_command, tmp_path):
    result = run_command(f"curves {SHOP_ARGS} -o c.png --points 4 --validation shops.csv --json")
    X, y = make_shop_table(3000)
    expected = pds.learning_curves(*[encode_with_pandas(X), y == "yes"] * 2, points=4)
    assert_allclose(result["validation"], expected.error_cv, rtol=1e-3)
    assert run_command(f"curves {SHOP_ARGS} -o c.png --json")["rows"][-1] == 2250
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit shops.csv -t y -o m", 1, "'city' must hold numbers"),
        ("fit shops.csv -t y -o m", 1, "list the column in the --categorical option"),
        ("fit shops.csv -o m", 1, "with the --target option"),
        ("fit none.csv -t y -o m", 1, "no file matches none.csv"),
        (f"fit {SHOP_ARGS} -o shops.csv", 1, "is an input"),
        (f"fit {SHOP_ARGS} -o no/m", 1, "no does not exist"),
        (f"fit {SHOP_ARGS} -o m -C 0", 1, "--C must be"),
        (f"fit {SHOP_ARGS} -o m --delta 0.1", 1, "--delta does not apply to logistic"),
        (f"fit {SHOP_ARGS} -o m --fitter softmax", 1, "requires --step-size"),
        (
            f"fit {SHOP_ARGS} -o m --fitter orthogonal-ig --no-intercept",
            1,
            "--no-intercept does not",
        ),
        (f"fit {SHOP_ARGS} -o m --fitter orthogonal-ig --min-side 0", 1, "--min-side must"),
        (f"fit {SHOP_ARGS} -o m --decimal , --thousands ,", 1, "--decimal must differ from --thou"),
        (f"fit {SHOP_ARGS} -o m --fitter tree", 2, "invalid choice"),
        (f"fit {SHOP_ARGS}", 2, "required: -o"),
        ("predict shops.csv shops.csv", 1, "not a pds_fast model"),
        ("summary none", 1, "none: No such file"),
    ],
)
def test_error_is_printed_on_one_line(run_command, line, status, message):
    assert message in run_command(line, status)


@pytest.mark.parametrize("output", ["p.xlsx", "p.csv.zst", "p.parquet.gz"])
def test_unsupported_output_extension_lists_formats(run_command, output):
    run_command(f"fit {SHOP_ARGS} -o m")
    assert ".csv, .txt, .tsv" in run_command(f"predict m shops.csv -o {output}", 1)
    assert not os.path.exists(output)


def test_kept_column_retains_missing_tokens(run_command, tmp_path):
    pds.Model([[1]], [0], [0, 1], ("x",)).save("m")
    (tmp_path / "t").write_text("x,note\nNA,a\n1,NA\n")
    assert json.loads(run_command("predict m t --keep note --drop-missing --json"))["note"] == "NA"


def test_no_header_flag_reads_every_row(run_command):
    X, y = make_gaussian_problem(40, 2)
    np.savetxt("t", np.c_[X, y], delimiter=",", fmt="%.17g")
    assert "--no-header" in run_command("fit t -t 1 -o m", 1)
    assert run_command("fit t -t x2 --no-header -o m --json")["rows"] == 40
    assert_same_fit(pds.load("m"), pds.fit(X, y))
    assert "--no-header" in run_command("predict m t", 1)
    assert "40 rows" in run_command("predict m t --no-header -o p.csv")


def test_saved_missing_tokens_apply_to_every_subcommand(run_command, tmp_path):
    rows = ["1,NA,no", "2,ZA,NA", "3,NA,NA", "4,ZA,no", "5,ZA,NA", "-999,ZA,no", "6,-,no"]
    (tmp_path / "t").write_text("\n".join(["x,country,y", *rows]))
    options = "--categorical country --missing=-999,- --not-missing NA"
    assert run_command(f"fit t -t y {options} --drop-missing -o m --json")["classes"] == [
        "NA",
        "no",
    ]
    assert "'-999' in column 'x'" in run_command("predict m t", 1)
    assert "wrote 5 rows" in run_command("predict m t --drop-missing -o p.csv")
    assert run_command("evaluate m t -t y --drop-missing --json")["rows"] == 5
    assert run_command("summary m t -t y --drop-missing --json")["n_rows"] == 5


def test_evaluate_error_names_unknown_label(run_command, tmp_path):
    run_command(f"fit {SHOP_ARGS} -o m")
    (tmp_path / "t").write_text("city,price,shop,time,y\nOslo,1,001,5,perhaps\n")
    assert "label 'perhaps'" in run_command("evaluate m t -t y", 1)


def test_progress_bar_is_shown_only_on_terminal(run_command):
    argv = [sys.executable, "-m", "pds_fast", *f"fit {SHOP_ARGS} -o m".split()]
    environment = os.environ | {"PYTHONPATH": os.path.dirname(pds.__path__[0])}
    assert not subprocess.run(argv, capture_output=True, env=environment, check=True).stderr
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run(argv, stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    assert b"%|" in os.read(reader, 10_000)
    os.close(reader)
    os.close(terminal)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (Option("drop_missing"), "--drop-missing"),
        (Option("header", False), "--no-header"),
        (Option("header", True), "header=True"),
        (Option("max_iter", 5), "--max-iter=5"),
        (Option("loss", "squared_hinge"), "--loss=squared_hinge"),
        (Option("min_error"), "min_error"),
        (Option("min_error", 0.5), "min_error=0.5"),
        (Option("keep"), "keep"),  # Only predict has this flag.
    ],
)
def test_option_is_formatted_as_flag_if_one_exists(option, expected):
    arguments = build_parser().parse_args(["fit", "data.csv", "-o", "model"])
    assert format_option(option, arguments.subparser) == expected


def test_warning_names_options_as_flags(run_command, capfd):
    assert main(f"fit {SHOP_ARGS} -o m --max-iter 1".split()) == 0
    warning = capfd.readouterr().err
    assert warning.startswith("pds-fast: warning: ")
    assert "--max-iter=1" in warning
    assert "max_iter" not in warning


@pytest.mark.parametrize("name", ["the weight option", "max_iter", "header=False"])
def test_user_text_is_unchanged_in_diagnostics(run_command, tmp_path, capfd, name):
    (tmp_path / "t").write_text(f"{name},y\n1,no\n2,yes\n{name},no\n")
    error = run_command("fit t -t y -o m", 1)
    assert f"column {name!r} must hold numbers, but has {name!r}" in error
    assert "--categorical" in error
    assert f"its header has {name!r}" in run_command("fit t -t z -o m", 1)

    (tmp_path / "t").write_text(f"x,{name}\n" + "1,no\n2,yes\n" * 30 + "3,ye\n")
    assert main(["fit", "t", "-t", name, "-o", "m"]) == 0
    warning = capfd.readouterr().err
    assert f"warning: column {name!r} has a class in only 1 of 61 rows" in warning
    assert "--missing" in warning


def test_automatic_c_matches_fit_path(run_command):
    result = run_command(f"fit {SHOP_ARGS} -o m -C auto --folds 2 --json")
    path = pds.fit_path(*make_shop_table(3000), 25, 0, cv=2, categorical=["city", "shop"])
    assert_same_fit(pds.load("m"), path.best_model)
    assert result["C"] == pds.load("m").C == pytest.approx(path.best_model.C)
    assert_allclose(result["mean_cv_losses"], path.cv_losses.mean(axis=0), 1e-4)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("--folds 3", 1, "--folds requires --C=auto"),
        ("-C auto --folds 1", 1, "--folds must be at least 2"),
        ("-C auto --fitter softmax --step-size 1", 1, "--C=auto does not apply to softmax"),
        ("-C best", 2, "expected a number, inf or auto, not 'best'"),
    ],
)
def test_automatic_c_rejects_invalid_options(run_command, line, status, message):
    assert message in run_command(f"fit {SHOP_ARGS} -o m {line}", status)
