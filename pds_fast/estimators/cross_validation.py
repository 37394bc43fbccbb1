"""`LogisticRegressionCV`: scikit-learn's interface to the folds and paths of `fit_path`."""

import math
import statistics
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping

from pds_fast.datasets.collect import collect_aligned
from pds_fast.datasets.input_types import is_dask, is_scan
from pds_fast.encoding.labels import as_labels
from pds_fast.estimators.base import LogisticClassifier, get_coef_dtype
from pds_fast.estimators.fold_scoring import FoldScorer
from pds_fast.estimators.linear import (
    UNSET,
    UNSET_L1_RATIO,
    PenaltyPickleMixin,
    invert_alpha,
    is_set,
    resolve_l1_ratio,
    resolve_tol,
)
from pds_fast.estimators.routing import is_routing_enabled, route_metadata
from pds_fast.training.fit_path import align_arguments, collect_sample_weight
from pds_fast.training.folds import Fold, convert_splits
from pds_fast.training.grid import validate_cs
from pds_fast.training.options import FitOptions
from pds_fast.training.path_tasks import PathTask, map_paths
from pds_fast.training.problem import FitResult, Problem
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Array, Floats

DEFAULT_GRID_SIZE = 10
ACCURACY_SCORINGS = None, "accuracy", "warn"
"""The last is scikit-learn's default."""


class _FoldPath(NamedTuple):
    """The fits of one fold at one L1 ratio."""

    w: Floats
    """Of shape (n_Cs, n_scores, n_columns + 1)."""
    n_iter: list[int]
    converged: bool


@set_public_module
class LogisticRegressionCV(PenaltyPickleMixin, LogisticClassifier):
    """Logistic regression with C and the L1 ratio chosen by cross-validation, as in scikit-learn.

    Parameters
    ----------
    Cs : int or list of float
        The values of C, or the size of a logarithmic grid from 1e-4 to 1e4. If unset, it is 10.
    alphas : int or list of float, optional
        The values of ``1 / C``, or the size of the grid. Set either `alphas` or `Cs`.
    l1_ratios : list of float
        The values of `l1_ratio`. The default is an L2 penalty.
    cv : int, splitter or iterable, optional
        The default is five stratified folds.
    scoring : str or callable, optional
        The default is accuracy. Test rows are weighted by `sample_weight` and `class_weight`.
    refit : bool
        Whether to refit on all rows with the best parameters. Otherwise the best coefficients of
        the folds are averaged.
    use_legacy_attributes : bool
        Whether `C_`, `l1_ratio_`, `scores_`, `coefs_paths_` and `n_iter_` have scikit-learn's
        legacy per-class layout instead of the shapes below. With ``l1_ratios=None``, that layout
        has no axis for the L1 ratio.
    verbose : int
        If non-zero, print the count of completed fits to standard error.
    penalty, fit_intercept, tol, max_iter, class_weight, n_jobs
        As in `LogisticRegression`.
    solver, dual, intercept_scaling, random_state
        Accepted for compatibility, and ignored.

    Attributes
    ----------
    coef_, intercept_, classes_, n_features_in_, feature_names_in_, model_
        As in `LogisticRegression`.
    C_, alpha_, l1_ratio_ : float
        The selected parameters.
    Cs_, alphas_ : ndarray of shape (n_Cs,)
    l1_ratios_ : ndarray of shape (n_l1_ratios,)
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_scores, n_coefficients)
        The last axis ends with the intercept, if one is fitted.
    """

    # With metadata routing, the splitter and the scorer request these.
    __metadata_request__fit: ClassVar = {"groups": UNUSED}
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(
        self,
        *,
        alphas: Any = None,
        Cs: Any = UNSET,
        l1_ratios: Any = (UNSET_L1_RATIO,),
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str | None = UNSET,
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float | None = None,
        max_iter: int = FitOptions.max_iter,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
    ) -> None:
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any
    ) -> Self:
        """Select the penalty, fit the model and return the estimator.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or Dask collection of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
        groups : array-like of shape (n_rows,), optional
            The group labels, which are passed to the splitter.
        **params
            Metadata for the splitter and the scorer, which requires
            ``enable_metadata_routing=True``.
        """
        if is_scan(X):
            raise ValueError(f"{type(self).__name__} takes no scan of files; use pds_fast.fit_path")
        (Cs, alphas), ratios = self._resolve_strengths(), self._resolve_l1_ratios()
        tol = resolve_tol(self.tol)
        options = FitOptions("logistic", 1.0, 0.0, self.fit_intercept, tol, self.max_iter)
        grids = [[replace(options, C=C, l1_ratio=r) for C in Cs.tolist()] for r in ratios.tolist()]
        X, y = self._prepare_training_data(X, y)
        arguments = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
        X, y, sample_weight, groups = align_arguments(arguments)
        problem = self._create_problem(X, y, sample_weight)
        y, groups = collect_aligned({"y": y, "groups": groups})
        y, groups = as_labels(y).ravel(), None if groups is None else np.ravel(groups)
        if sample_weight is not None or self.class_weight is not None:
            sample_weight = collect_sample_weight(problem)
        routed = route_metadata(self, "fit", params, sample_weight=sample_weight, groups=groups)
        if routed is None:
            split_params, score_params = {"groups": groups}, _wrap_sample_weight(sample_weight)
        else:
            split_params, score_params = routed["splitter"]["split"], routed["scorer"]["score"]

        splits = check_cv(self.cv, y, classifier=True).split(
            y if is_dask(X) else X, y, **split_params
        )
        folds = convert_splits(splits, len(y), sample_weight)
        tasks = [PathTask(grid, fold) for fold in folds for grid in grids]
        paths = map_paths(_summarize_path, problem, tasks, len(tasks) * len(Cs), bool(self.verbose))
        shape = len(folds), len(ratios), len(Cs)
        scores = self._score_paths(FoldScorer(problem, X, y, score_params), folds, paths)
        w = np.reshape([path.w for path in paths], (*shape, *paths[0].w.shape[1:]))

        self.Cs_, self.alphas_, self.l1_ratios_ = Cs, alphas, ratios
        self.scores_: Any = np.reshape(scores, shape)
        self.n_iter_ = np.reshape([path.n_iter for path in paths], shape)
        self._fit_selected_model(problem, options, w, all(path.converged for path in paths))
        w = w if self.fit_intercept else w[..., :-1]
        self.coefs_paths_: Any = w.astype(self.coef_.dtype, copy=False)
        if is_set(self.use_legacy_attributes) and self.use_legacy_attributes:
            self._convert_to_legacy_attributes()
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """Return the metric that `scoring` selects. The arguments are as in `fit`."""
        is_accuracy = self.scoring in ACCURACY_SCORINGS
        if not is_accuracy:  # The accuracy leaves Dask partitions on their workers.
            X, y, sample_weight = collect_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        routed = route_metadata(self, "score", params, sample_weight=sample_weight)
        if is_accuracy:
            return super().score(X, y, sample_weight)
        params = _wrap_sample_weight(sample_weight) if routed is None else routed["scorer"]["score"]
        return self._get_scorer()(self, X, y, **params)

    def get_metadata_routing(self) -> Any:
        """Return the `MetadataRouter` that passes metadata to the splitter and the scorer."""
        split_mapping = MethodMapping().add(caller="fit", callee="split")
        score_mapping = MethodMapping().add(caller="fit", callee="score")
        score_mapping.add(caller="score", callee="score")
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=split_mapping)
        return router.add(scorer=self._get_scorer(), method_mapping=score_mapping)

    def _get_scorer(self) -> Any:
        """Return the scorer. A named one requests `sample_weight`, which users cannot set on it."""
        if callable(self.scoring):
            return get_scorer(self.scoring)
        if not isinstance(self.scoring, str | None):
            raise ValueError(f"scoring must be a name, a callable or None, not {self.scoring!r}")
        scorer = get_scorer("accuracy" if self.scoring in ACCURACY_SCORINGS else self.scoring)
        return scorer.set_score_request(sample_weight=True) if is_routing_enabled() else scorer

    def _resolve_strengths(self) -> tuple[Floats, Floats]:
        """Return the values of C and of alpha that `Cs` or `alphas` sets."""
        Cs, alphas = self.Cs, self.alphas
        if (penalty := self.penalty) in (None, "none"):
            raise ValueError(f"with {penalty=} there is no C to choose; use LogisticRegression")
        if alphas is not None and is_set(Cs):
            raise ValueError(f"set either alphas or Cs = 1 / alphas, not both: {alphas=}, {Cs=}")
        if alphas is None:
            Cs = validate_cs(Cs if is_set(Cs) else DEFAULT_GRID_SIZE)
        elif isinstance(alphas, Integral) or not np.size(alphas):
            Cs = validate_cs(alphas, "alphas")
        else:
            Cs = np.array([invert_alpha(alpha, "alphas") for alpha in np.ravel(alphas)], float)
            return Cs, np.ravel(alphas).astype(float)
        if isinstance(Cs, int):
            return np.logspace(-4, 4, Cs), np.logspace(4, -4, Cs)
        return Cs, 1 / Cs

    def _resolve_l1_ratios(self) -> Floats:
        """Return the L1 ratios that `l1_ratios` or `penalty` sets."""
        ratios: Any = [None] if self.l1_ratios is None else self.l1_ratios
        if np.ndim(ratios) != 1 or not len(ratios):
            raise ValueError(f"l1_ratios must be a non-empty list or None, not {ratios!r}")
        return np.array([resolve_l1_ratio(self.penalty, r, "l1_ratios") for r in ratios], float)

    def _score_paths(
        self, fold_scorer: FoldScorer, folds: list[Fold], paths: list[_FoldPath]
    ) -> list[list[float]]:
        """Return the scores of each path. `paths` is ordered by fold and then by L1 ratio."""
        if self.scoring in ACCURACY_SCORINGS:
            score_path: Any = fold_scorer.compute_accuracies
        elif callable(self.scoring):
            score_path = partial(fold_scorer.apply_callable, self._get_scorer())
        else:
            score_path = partial(fold_scorer.apply_named_scorer, self._get_scorer())
        ratio_count = len(paths) // len(folds)
        return [
            list(score_path(path.w, folds[index // ratio_count].test_rows))
            for index, path in enumerate(paths)
        ]

    def _fit_selected_model(
        self, problem: Problem, options: FitOptions, w: Floats, converged: bool
    ) -> None:
        """Select the penalty by `scores_`, and set the model. w has the shape of `coefs_paths_`."""
        # With refit, all folds select the parameters with the best total score.
        scores = [self.scores_.sum(axis=0)] * len(w) if self.refit else self.scores_
        ratio_indices, c_indices = np.transpose(list(map(_find_best_index, scores)))
        C = statistics.mean(self.Cs_[c_indices].tolist())
        alpha = statistics.mean(self.alphas_[c_indices].tolist())
        if not self.refit:  # Only the mean of the parameter that defines the grid applies.
            C, alpha = (C, 1 / C) if is_set(self.Cs) else (1 / alpha if alpha else math.inf, alpha)
        ratio = statistics.mean(self.l1_ratios_[ratio_indices].tolist())
        mean_w = w[np.arange(len(w)), ratio_indices, c_indices].mean(axis=0)
        if self.refit:
            model = problem.fit_model(replace(options, C=C, l1_ratio=ratio), mean_w)
        else:
            fit_intercept = bool(self.fit_intercept)
            model = problem.build_model(
                mean_w, converged=converged, C=C, l1_ratio=ratio, fit_intercept=fit_intercept
            )
        self._set_fitted_attributes(model, get_coef_dtype(problem))
        self.C_: Any = C
        self.l1_ratio_: Any = ratio
        self.alpha_ = alpha

    def _convert_to_legacy_attributes(self) -> None:
        """Key the results by class, and move the ratio axis after the C axis or omit it."""
        scores, n_iter, paths = (
            array[:, 0] if self.l1_ratios is None else array.swapaxes(1, 2)
            for array in (self.scores_, self.n_iter_, self.coefs_paths_)
        )
        classes = self.classes_[-len(self.coef_) :]
        self.C_, self.l1_ratio_ = (np.full(len(classes), v) for v in (self.C_, self.l1_ratio_))
        self.scores_, self.n_iter_ = dict.fromkeys(classes, scores), n_iter[None]
        self.coefs_paths_ = {label: paths[..., k, :] for k, label in enumerate(classes)}


def _summarize_path(_: PathTask, __: Problem, results: list[FitResult]) -> _FoldPath:
    statuses = [result.solver_results[0] for result in results]
    n_iter, converged = [s.n_iter for s in statuses], all(s.converged for s in statuses)
    return _FoldPath(np.array([result.w for result in results]), n_iter, converged)


def _wrap_sample_weight(sample_weight: Any) -> dict[str, Any]:
    """Return the scorer's keyword arguments if metadata routing is disabled."""
    return {} if sample_weight is None else {"sample_weight": sample_weight}


def _find_best_index(scores: Array) -> tuple[int, int]:
    """Return the argmax of `scores`, of shape (n_l1_ratios, n_Cs).

    A tie goes to the first C, and NaN ranks last.
    """
    c_index, ratio_index = divmod(int(np.nan_to_num(scores, nan=-np.inf).T.argmax()), len(scores))
    return ratio_index, c_index
