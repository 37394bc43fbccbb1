"""`RegularizationPath`, the result of `fit_path`."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pds_fast.model import Model
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Floats


@set_public_module
@dataclass(frozen=True, eq=False, repr=False)
class RegularizationPath:
    """The models of one problem at a sequence of penalty strengths, as returned by `fit_path`.

    Attributes
    ----------
    Cs : ndarray of shape (n_Cs,)
    models : tuple of Model
        The model for each C, fitted on all rows.
    cv_losses : ndarray of shape (n_folds, n_Cs), or None without `cv`
        The weighted mean loss on the test rows of each fold, with no penalty term.
    """

    Cs: Floats
    models: tuple[Model, ...]
    cv_losses: Floats | None = None

    def __post_init__(self) -> None:
        for array in (self.Cs, self.cv_losses):
            if array is not None:
                array.setflags(write=False)

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (self.Cs, self.models, self.cv_losses)

    def __repr__(self) -> str:
        text = f"{len(self.Cs)} values of C from {self.Cs.min():.4g} to {self.Cs.max():.4g}"
        if self.cv_losses is not None:
            text += f", {len(self.cv_losses)} folds, best C={self.best_model.C:.4g}"
        return f"RegularizationPath({text})"

    @property
    def best_model(self) -> Model:
        """The model with the lowest mean of `cv_losses`. A tie goes to the smallest C."""
        means, _ = self._summarize_losses()
        return self._find_simplest_model(means.min())

    @property
    def one_standard_error_model(self) -> Model:
        """The model with the smallest C whose mean loss is within a standard error of the best."""
        means, standard_errors = self._summarize_losses()
        return self._find_simplest_model(means.min() + standard_errors[means.argmin()])

    def plot(self, axes: Any = None) -> Any:
        """Plot the coefficients and any `cv_losses` against C. This requires the ``plot`` extra.

        Parameters
        ----------
        axes : matplotlib.axes.Axes or a sequence of two, optional
            The axes for the coefficients, and optionally those for the losses. By default a new
            figure is created.

        Returns
        -------
        list of matplotlib.axes.Axes
        """
        from pds_fast.training import path_plot

        axes = path_plot.prepare_axes(axes, 1 if self.cv_losses is None else 2)
        path_plot.plot_coefficients(axes[0], self.Cs, self.models)
        if len(axes) == 2:
            selected_cs = self.best_model.C, self.one_standard_error_model.C
            path_plot.plot_losses(axes[1], self.Cs, *self._summarize_losses(), selected_cs)
        return axes

    def _summarize_losses(self) -> tuple[Floats, Floats]:
        """Return the mean over the folds and its standard error, which is 0 for one fold."""
        if self.cv_losses is None:
            raise AttributeError(
                "this path is not cross-validated; pass cv to fit_path, as in cv=5"
            )
        losses = self.cv_losses[~np.isnan(self.cv_losses).all(axis=1)]
        return losses.mean(axis=0), losses.std(axis=0) / math.sqrt(max(len(losses) - 1, 1))

    def _find_simplest_model(self, max_loss: float) -> Model:
        candidates = np.flatnonzero(self._summarize_losses()[0] <= max_loss)
        return self.models[candidates[self.Cs[candidates].argmin()]]
