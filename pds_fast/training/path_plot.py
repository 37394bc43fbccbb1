"""Draws the curves of a regularization path with Matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pds_fast.model import Model
from pds_fast.utils.optional_imports import import_optional
from pds_fast.utils.typing import Array, Floats

MAX_CURVES, MAX_LABELED_CURVES = 500, 10


def prepare_axes(axes: Any, panel_count: int) -> list[Any]:
    """Return the user's `axes` as a list, or else `panel_count` axes in a new figure."""
    if axes is None:
        pyplot = import_optional("matplotlib.pyplot", "plot")
        size = 6.4 * panel_count, 4.8
        axes = pyplot.subplots(1, panel_count, figsize=size, layout="constrained")[1]
    if not 1 <= len(axes := list(np.ravel(axes))) <= panel_count:
        expected = "one Axes for a path without cv" if panel_count == 1 else "one or two Axes"
        raise ValueError(f"axes must hold {expected}, not {len(axes)}")
    return axes


def plot_coefficients(ax: Any, Cs: Floats, models: Sequence[Model]) -> None:
    """Draw the coefficients of largest magnitude, except those that are zero throughout."""
    order, first = _sort_finite_cs(Cs), models[0]
    magnitudes = np.zeros(first.coef.size)
    for index in order:
        np.maximum(magnitudes, np.abs(models[index].coef.ravel()), out=magnitudes)
    curve_count = min(int(np.count_nonzero(magnitudes)), MAX_CURVES)
    flat_indices = np.argsort(-magnitudes, kind="stable")[:curve_count]
    curves = np.array([models[index].coef.take(flat_indices) for index in order]).T
    for rank, (flat_index, curve) in enumerate(zip(flat_indices, curves, strict=True)):
        if rank >= MAX_LABELED_CURVES:
            ax.plot(Cs[order], curve, color="0.75", linewidth=0.7, zorder=1)
            continue
        class_index, column = divmod(flat_index, first.coef.shape[1])
        suffix = f" ({first.classes[class_index]})" * (len(first.coef) > 1)
        label = f"{first.coef_names[column]}{suffix}".replace("$", r"\$")
        ax.plot(Cs[order], curve, label=label)
    ax.set(xscale="log", xlabel="C", ylabel="coefficient")
    if curve_count:
        ax.legend(fontsize="small", loc="upper left")


def plot_losses(
    ax: Any, Cs: Floats, means: Floats, standard_errors: Floats, selected_cs: tuple[float, float]
) -> None:
    """Draw the mean loss with a band of one standard error, and mark the two selected Cs."""
    order = _sort_finite_cs(Cs)
    Cs, means, standard_errors = Cs[order], means[order], standard_errors[order]
    ax.plot(Cs, means, marker=".")
    ax.fill_between(Cs, means - standard_errors, means + standard_errors, alpha=0.2)
    for C, name, style in zip(
        selected_cs, ("best", "one standard error"), ("--", ":"), strict=True
    ):
        ax.axvline(C, color="black", linestyle=style, label=f"{name}: C = {C:.3g}")
    ax.set(xscale="log", xlabel="C", ylabel="cross-validated loss")
    ax.legend(fontsize="small")


def _sort_finite_cs(Cs: Floats) -> Array:
    """Return the indices of the finite values in increasing order."""
    if not (count := np.count_nonzero(np.isfinite(Cs))):
        raise ValueError("the path cannot be plotted, because Cs has no finite value")
    return np.argsort(Cs, kind="stable")[:count]
