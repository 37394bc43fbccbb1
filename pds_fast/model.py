"""The fitted `Model`, its prediction methods and `load`. Pickles depend on this module's path."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import pds_fast.serialization  # Binds `pds_fast`, so that the annotation of `summary` resolves.
from pds_fast.backends.scoring import compute_scores
from pds_fast.datasets.collect import collect_lazy
from pds_fast.datasets.loading import ExternalSource, import_external_source
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.kernels import scoring
from pds_fast.kernels.scorer import Link
from pds_fast.matrices.base import Matrix
from pds_fast.matrices.convert import as_matrix
from pds_fast.matrices.dataframe import as_dataframe, select_named_columns, select_row_values
from pds_fast.serialization.model_file import read_model_file, write_model_file
from pds_fast.utils.atomic_write import FilePath
from pds_fast.utils.typing import Array, Floats
from pds_fast.utils.validation import as_numeric_array, require_finite

LOSSES = ("logistic", "hinge", "squared_hinge")
INFORMATION_GAIN_LOSS = "information_gain"
"""The `loss` of a model that stores an information-gain split."""

# These are integers because an enum attribute lookup takes as long as scoring a row.
_SCORE, _PROBABILITIES = int(Link.SCORE), int(Link.PROBABILITIES)
_LOG_PROBABILITIES, _CLASS = int(Link.LOG_PROBABILITIES), int(Link.CLASS)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable linear classifier, as returned by `fit`.

    Attributes
    ----------
    coef : ndarray of shape (n_scores, n_columns)
        n_scores is 1 for two classes, and otherwise n_classes. The numeric columns come first,
        followed by the levels of each categorical column; see `coef_names`.
    intercept : ndarray of shape (n_scores,)
    classes : ndarray of shape (n_classes,)
        The sorted labels. With two classes, a positive score predicts ``classes[1]``.
    feature_names : tuple of str or None
        The column names, if the model was fitted on a data frame. Frames are then matched by name.
    converged : bool
        Whether the objective was proved to be within `tol` of its minimum.
    n_iter : int
        The number of iterations on the full dataset.
    objective : float
        The final objective value, summed over the classes of a one-vs-rest fit.
    loss, C, l1_ratio, fit_intercept
        The arguments of `fit`. An information-gain split has the loss "information_gain".
    levels : mapping
        The training levels of each categorical column, keyed by its name or else by its index.
    first_index : int or None
        The index of the first column, if the model was fitted on svmlight files.
    missing_tokens : tuple of str
        The missing-value tokens of the training files, other than the default ones.
    """

    coef: Floats
    intercept: Floats
    classes: Array
    feature_names: tuple[str, ...] | None = None
    converged: bool = True
    n_iter: int = 0
    objective: float = float("nan")
    loss: str = "logistic"
    C: float = float("nan")
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    levels: Mapping[Any, tuple[Any, ...]] = field(default_factory=dict)
    first_index: int | None = None
    missing_tokens: tuple[str, ...] = ()

    if TYPE_CHECKING:

        @property
        def encoder(self) -> FeatureEncoder: ...  # `__post_init__` sets it; it is not a field.

    def __post_init__(self) -> None:
        state = vars(self)
        for name, dtype in (("coef", np.float64), ("intercept", np.float64), ("classes", None)):
            array = np.array(state[name], dtype, order="C", ndmin=1)
            array.setflags(write=False)
            state[name] = array
        n_classes, shape = self.classes.size, self.coef.shape
        n_scores = 1 if n_classes == 2 else n_classes
        if len(shape) != 2 or shape[0] != n_scores or self.intercept.size != n_scores:
            raise ValueError(
                f"{n_classes} classes need {n_scores} rows of coef and {n_scores} intercepts, "
                f"but their shapes are {shape} and {self.intercept.shape}"
            )
        if self.classes.ndim != 1 or n_classes < 2 or not self.coef.size:
            shapes = f"classes has shape {self.classes.shape} and coef has shape {shape}"
            raise ValueError(f"a model needs at least two classes and one column, but {shapes}")
        if self.loss not in (*LOSSES, INFORMATION_GAIN_LOSS):
            raise ValueError(f"loss must be one of {LOSSES}, not {self.loss!r}")
        encoder = FeatureEncoder.from_dict(shape[1], state)
        state.update(encoder.to_dict(), encoder=encoder)
        state["levels"] = MappingProxyType(state["levels"])
        require_finite(self.coef, "coef")
        require_finite(self.intercept, "intercept")

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), tuple(self._get_fields().values())

    def __repr__(self) -> str:
        return (
            f"Model(loss={self.loss!r}, n_features={self.coef.shape[1]}, "
            f"classes={self.classes.tolist()}, converged={self.converged}, "
            f"objective={self.objective:.8g})"
        )

    @classmethod
    def from_weights(cls, w: Any) -> Self:
        """Create a model of the classes 0 and 1 from LogisticModel weights.

        Parameters
        ----------
        w : array-like of shape (n_features + 1,)
            The intercept, followed by the coefficients.
        """
        w = as_numeric_array(w, "w")
        if w.ndim != 1 or len(w) < 2:
            raise ValueError(f"w must be 1-D with a bias and coefficients, but has shape {w.shape}")
        require_finite(w, "w")
        return cls(w[None, 1:], w[:1], np.array([0, 1]))

    @property
    def coef_names(self) -> tuple[str, ...]:
        """The name of each column of `coef`, such as "age" or "city=Oslo"."""
        return self.encoder.output_names

    @cached_property
    def predict_one(self) -> Callable[[Any], Any]:
        """Score one row with minimal overhead. Call it as ``model.predict_one(x)``.

        Parameters
        ----------
        x : array-like of shape (n_features,), or a row with column names
            An array, list or tuple is matched by position. A dict, named tuple, Series, NumPy
            record or one-row frame is matched by name.

        Returns
        -------
        float or ndarray of shape (n_classes,)
            The probability of ``classes[1]`` or, with three or more classes, of each class. A
            hinge model returns scores instead.
        """
        score_row, encoder = self.scorer.score_row, self.encoder
        if not self.levels:
            return score_row
        return lambda x: score_row(encoder.encode_row(select_row_values(x, encoder.schema.names)))

    @cached_property
    def scorer(self) -> scoring.RowScorer:
        """The compiled scorer, which Cython extensions can call; see ``pds_fast/api.pxd``."""
        link = _SCORE if self.loss != "logistic" else Link.SIGMOID
        fallback = partial(_validate_and_score_row, self._coefficients, self.feature_names, link)
        return scoring.RowScorer(self._coefficients, link, fallback)

    def decision_function(self, X: Any, out: Floats | None = None) -> Floats:
        """Return the scores ``X @ coef.T + intercept``.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            A `scan` of files is also accepted, and a Dask collection gives a lazy result.
        out : ndarray, optional
            A C-contiguous array with the shape and dtype of the result, to write the result to.

        Returns
        -------
        ndarray of shape (n_rows,) for two classes, and otherwise (n_rows, n_classes)
        """
        return self._score_rows(X, _SCORE, out)

    def predict(self, X: Any, out: Array | None = None) -> Array:
        """Return the label with the highest score for each row.

        Parameters
        ----------
        X, out
            As in `decision_function`.

        Returns
        -------
        ndarray of shape (n_rows,), with the dtype of `classes`
        """
        if type(X) is not np.ndarray and (source := import_external_source(X)):
            return self._map_rows(source, self.predict, X, out)
        indices: Array = self._score_rows(X, _CLASS, None)
        if out is None:
            return indices if self._classes_are_indices else self.classes.take(indices)
        dtype = self.classes.dtype
        if not isinstance(out, np.ndarray) or out.shape != indices.shape or out.dtype != dtype:
            raise ValueError(f"out must be a {dtype} array of shape {indices.shape}")
        return self.classes.take(indices, out=out)

    def predict_proba(self, X: Any, out: Floats | None = None) -> Floats:
        """Return the class probabilities, in the order of `classes`.

        Parameters
        ----------
        X, out
            As in `decision_function`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return self._score_rows(X, _PROBABILITIES, out)

    def predict_log_proba(self, X: Any, out: Floats | None = None) -> Floats:
        """Return the log probabilities, which stay finite where `predict_proba` underflows.

        Parameters
        ----------
        X, out
            As in `decision_function`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return self._score_rows(X, _LOG_PROBABILITIES, out)

    def save(self, path: FilePath) -> None:
        """Write the model to `path`, for `load`. An existing file is replaced atomically."""
        write_model_file(path, self._get_fields())

    def to_onnx(self, dtype: Any = np.float32) -> Any:
        """Convert the model to ONNX. This requires the ``onnx`` extra.

        Parameters
        ----------
        dtype : {np.float32, np.float64}
            The dtype of the graph's input ``X``, which has shape (n_rows, n_columns).

        Returns
        -------
        onnx.ModelProto
            Its outputs are ``label``, and ``probabilities`` or, for a hinge model, ``scores``.
        """
        from pds_fast.serialization.onnx import build_onnx_model

        is_logistic = self.loss == "logistic"
        return build_onnx_model(self.coef, self.intercept, self.classes, is_logistic, dtype)

    def summary(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, drop_missing: bool = False
    ) -> "pds_fast.Summary":
        """Compute standard errors, p-values, confidence intervals and odds ratios.

        The coefficients of an unpenalized fit are first refined to machine precision.

        Parameters
        ----------
        X, y, drop_missing
            The training data, as passed to `fit`.
        sample_weight : array-like of shape (n_rows,), optional
            The product of the fit's sample and class weights, treated as frequency weights.

        Returns
        -------
        Summary
            A penalized, separated or rank-deficient fit has a `note` and NaN standard errors.
        """
        # Inference imports SciPy, which prediction must not.
        from pds_fast.inference.summary import compute_summary

        return compute_summary(self, X, y, sample_weight, drop_missing)

    def _score_rows(self, X: Any, link: int, out: Floats | None) -> Floats:
        if self.loss != "logistic" and link not in (_SCORE, _CLASS):
            remedy = "use decision_function, or fit with loss='logistic'"
            raise ValueError(f"a {self.loss} model gives no probabilities; {remedy}")
        if not self.levels and (results := self.scorer.score_small_batch(X, link, out)) is not None:
            return results
        if source := import_external_source(X):
            return self._map_rows(source, partial(self._score_rows, link=link, out=None), X, out)
        are_arrays = isinstance(X, np.ndarray) and isinstance(out, np.ndarray)
        if are_arrays and np.may_share_memory(X, out):
            raise ValueError("out must not overlap X")
        return compute_scores(self._encode_rows(X), self._coefficients, link, out=out)

    def _encode_rows(self, X: Any) -> Matrix:
        """Select the model's columns from X, and one-hot encode the categorical ones."""
        if not isinstance(X, Matrix):
            X = collect_lazy(select_named_columns(as_dataframe(X) or X, self.feature_names))
            if self.levels:
                from pds_fast.encoding.table import Table  # Numeric models avoid this import.

                table = Table.from_input(X, self.encoder.schema)
                table.find_missing_values().raise_if_missing(can_drop_missing=False)
                return self.encoder.encode_table(table)
        return _as_checked_matrix(X, self.coef.shape[1], "X")

    def _map_rows(
        self, source: ExternalSource, predict: Callable[[Any], Array], X: Any, out: Array | None
    ) -> Any:
        """Apply `predict` to each partition. Return an ndarray for a scan, or else a Dask array."""
        if out is not None:
            raise ValueError("out must be None if X is a scan of files or a Dask collection")
        empty_result = predict(as_matrix(np.zeros((1, self.coef.shape[1]))))[:0]
        return source.map_rows(predict, X, self.encoder, empty_result)

    def _get_fields(self) -> dict[str, Any]:
        """Return the constructor's arguments in order, in a picklable form."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"levels": dict(self.levels)}

    @cached_property
    def _classes_are_indices(self) -> bool:
        indices = np.arange(self.classes.size)
        return self.classes.dtype == np.int64 and np.array_equal(self.classes, indices)

    @cached_property
    def _coefficients(self) -> Floats:
        """An array of shape (n_scores, n_columns + 1), with the intercept last."""
        return np.column_stack([self.coef, self.intercept])


def load(path: FilePath) -> Model:
    """Read a model that `Model.save` wrote.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Model

    Raises
    ------
    ValueError
        If the file is not a model file, is truncated or damaged, or has a newer format version.
    """
    model_fields = read_model_file(path)
    try:
        return Model(**model_fields)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _as_checked_matrix(X: Any, n_columns: int, name: str) -> Matrix:
    """Convert the argument called `name`, and check that it has `n_columns` columns."""
    if (matrix := as_matrix(X, name)).n_columns != n_columns:
        raise ValueError(f"{name} has {matrix.n_columns} columns, but the model has {n_columns}")
    return matrix


def _validate_and_score_row(w: Floats, names: tuple[str, ...] | None, link: int, x: Any) -> Any:
    """Implement `predict_one` for the rows that the compiled scorer rejects, valid or not."""
    row = as_numeric_array(select_row_values(x, names), "x")
    if row.ndim != 1:
        raise ValueError(f"x must be one flat row, but has shape {row.shape}")
    result = compute_scores(_as_checked_matrix(row[None], w.shape[1] - 1, "x"), w, link)[0]
    return result if result.ndim else float(result)
