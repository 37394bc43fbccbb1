"""The ``fit`` subcommand, which fits a model and saves it."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, cast

import numpy as np

import pds_fast
from pds_fast.cli.arguments import FITTERS
from pds_fast.cli.formatting import CommandResult, as_json_value, format_row_count, format_value
from pds_fast.cli.inputs import open_scan
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.datasets.loading import load_training_data
from pds_fast.datasets.statistics_pass import StatisticsPass
from pds_fast.datasets.training_data import LoadOptions
from pds_fast.exceptions import Option, OptionError
from pds_fast.logistic_model.iteration_config import IterationConf
from pds_fast.model import INFORMATION_GAIN_LOSS, LOSSES, Model
from pds_fast.solvers.base import Progress
from pds_fast.training.fit_path import compute_path, create_folds
from pds_fast.training.folds import validate_cv
from pds_fast.training.options import FitOptions
from pds_fast.training.path_progress import PathProgress
from pds_fast.training.problem import Problem
from pds_fast.training.regularization_path import RegularizationPath
from pds_fast.utils.typing import Floats
from pds_fast.utils.validation import require_count, require_positive

AUTO_GRID_SIZE, DEFAULT_FOLD_COUNT = 25, 5
"""The number of values of C that ``-C auto`` tries, and its default number of folds."""


def run_command(arguments: Namespace) -> CommandResult:
    fitter, settings = arguments.fitter, _collect_settings(arguments)
    options, fold_count = None, _pop_fold_count(settings)
    if (loss := fitter.replace("-", "_")) in LOSSES:
        names = settings.keys() - {"weight", "class_weight"}
        options = FitOptions(loss, **{name: settings[name] for name in names})

    def show_progress(state: Progress) -> None:
        bar.set_description(f"iteration {state.iteration}, gap {state.gap:.0e}")

    def show_path_progress(state: PathProgress) -> None:
        bar.set_description(f"{state.completed_fits} of {state.total_fits} fits")

    path = None
    with open_scan(arguments) as (files, bar):
        if options or fitter == "least-squares":
            data = load_training_data(files, None, None, LoadOptions())
        else:
            data = StatisticsPass(files).load_into_memory()
        problem = Problem.from_data(data, arguments.class_weight)
        if options and fold_count:
            folds = create_folds(fold_count, data, problem)
            path = compute_path(problem, options, AUTO_GRID_SIZE, folds, show_path_progress)
            model = path.best_model
        elif options:
            model = problem.fit_model(replace(options, progress=show_progress))
        else:
            model = _fit_classic_model(problem, fitter, settings)
    model.save(arguments.output)

    totals, classes = data.dataset.get_class_totals(len(data.classes)), as_json_value(data.classes)
    n_rows, n_features = data.dataset.info.n_rows, model.encoder.schema.n_inputs
    json_fields = {
        "model": arguments.output,
        "fitter": fitter,
        "rows": n_rows,
        "dropped_rows": data.n_dropped,
        "features": n_features,
        "classes": classes,
        "class_totals": as_json_value(totals),
        "converged": model.converged,
        "n_iter": model.n_iter,
        "objective": as_json_value(model.objective),
    }
    encoded = f" ({model.coef.shape[1]:,} after one-hot encoding)" * bool(model.levels)
    lines = [f"{format_row_count(n_rows, data.n_dropped)}, {n_features:,} features{encoded}"]
    if model.feature_names:
        lines.append(f"features: {_format_list(list(map(format_value, model.feature_names)))}")
    class_texts = [f"{label!r} ({totals[k]:,.10g})" for k, label in enumerate(classes)]
    lines.append(f"{len(classes):,} classes: {_format_list(class_texts)}")
    if path is not None:
        path_fields, line = _describe_selection(path)
        json_fields |= path_fields
        lines.append(line)
    if options:
        status = f"{fitter} {'converged' if model.converged else 'did not converge'}"
        lines.append(f"{status} in {model.n_iter} iterations, objective {model.objective:.8g}")
    return CommandResult(json_fields, "\n".join([*lines, f"saved {arguments.output}"]))


def _pop_fold_count(settings: dict[str, Any]) -> int | None:
    """Remove the settings of ``-C auto``, and return its fold count, or None if C is fixed."""
    if settings.get("C") != "auto":
        if "cv" in settings:
            raise OptionError(Option("cv"), " requires ", Option("C", "auto"))
        return None
    del settings["C"]
    validate_cv(fold_count := settings.pop("cv", DEFAULT_FOLD_COUNT))
    return fold_count


def _describe_selection(path: RegularizationPath) -> tuple[dict[str, Any], str]:
    """Return the JSON fields and the line of text that report the cross-validation."""
    assert path.cv_losses is not None
    C, losses = path.best_model.C, np.nanmean(path.cv_losses, axis=0)
    line = (
        f"C = {C:.6g}, selected from {path.Cs[0]:.3g} to {path.Cs[-1]:.3g} by "
        f"{len(path.cv_losses)}-fold cross-validation, mean loss {losses.min():.6g}"
    )
    if path.Cs[-1] == C:
        line += "; this is the largest C tried, so a larger one may be better"
    return {"C": C, "Cs": as_json_value(path.Cs), "mean_cv_losses": as_json_value(losses)}, line


def _format_list(items: list[str]) -> str:
    return ", ".join(items[:12]) + ", ..." * (len(items) > 12)


def _collect_settings(arguments: Namespace) -> dict[str, Any]:
    """Return the fitting options that the user set, and reject any that the fitter ignores."""
    names = set().union(*(options for _, options in FITTERS.values()))
    settings = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    supported = FITTERS[arguments.fitter][1]
    if unsupported := settings.keys() - supported:
        raise OptionError(Option(min(unsupported)), f" does not apply to {arguments.fitter}")
    if settings.get("C") == "auto" and "cv" not in supported:
        raise OptionError(Option("C", "auto"), f" does not apply to {arguments.fitter}")
    if "step_size" in supported and "step_size" not in settings:
        raise OptionError(f"{arguments.fitter} requires ", Option("step_size"))
    return settings


def _fit_classic_model(problem: Problem, fitter: str, settings: dict[str, Any]) -> Model:
    """Fit with one of the algorithms of `pds_fast.logistic_model`."""
    dataset = cast(InMemoryDataset, problem.dataset)
    conf = IterationConf(max_iter=settings.get("max_iter", IterationConf().max_iter))
    l2 = 1 / require_positive(settings.get("C", 1.0), "C", allow_inf=True)
    if fitter == "softmax":
        return _fit_softmax_model(problem, settings["step_size"], l2, conf.max_iter)
    if len(problem.classes) > 2:
        raise ValueError(f"{fitter} requires two classes, but there are {len(problem.classes)}")
    w: Floats
    if fitter == "least-squares":
        from pds_fast.logistic_model.least_squares import DEFAULT_DELTA, fit_logit_targets

        w, loss = (
            fit_logit_targets(problem.dataset, settings.get("delta", DEFAULT_DELTA), conf),
            "logistic",
        )
    elif fitter.endswith("-ig"):
        min_side = require_count(settings.get("min_side", 1), "min_side")
        w, loss = (
            pds_fast.fitting_orthogonal_ig(dataset.X, dataset.row_data.y, min_side),
            INFORMATION_GAIN_LOSS,
        )
        if fitter == "gradient-ig":
            w = pds_fast.fitting_gradient_ig(dataset.X, dataset.row_data.y, w, conf=conf)
    else:
        conf.alpha = require_positive(settings["step_size"], "step_size")
        conf.lam = l2 * dataset.X.n_columns / dataset.X.n_rows
        loss = "hinge" if fitter == "gradient-svm" else "logistic"
        fit = getattr(pds_fast, f"fitting_{fitter.replace('-', '_')}")
        w = fit(dataset.X, dataset.row_data.y, conf=conf)
    converged, center_levels = conf.last_iter < conf.max_iter, fitter != "orthogonal-ig"
    return problem.build_model_from_bias_first(
        w, center_levels=center_levels, loss=loss, converged=converged, n_iter=conf.last_iter
    )


def _fit_softmax_model(problem: Problem, step_size: float, l2: float, n_iter: int) -> Model:
    dataset, n_classes = cast(InMemoryDataset, problem.dataset), len(problem.classes)
    one_hot = dataset.row_data.y[:, None] == np.arange(n_classes)
    regression = pds_fast.SoftmaxRegression(dataset.X, one_hot, dataset.X.n_columns, n_classes)
    for _ in range(n_iter):
        regression.train(step_size, L2_reg=l2)
    w = np.column_stack([regression.W.T, regression.b])
    w = np.diff(w, axis=0) if n_classes == 2 else w
    return problem.build_model(w, center_levels=True, converged=False, n_iter=n_iter)
