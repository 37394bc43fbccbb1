"""Reports the iterations of a fit to scikit-learn's callbacks."""

import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from sklearn.callback import with_callbacks

from pds_fast.estimators.solving import EstimatorFit
from pds_fast.model import Model
from pds_fast.solvers.base import Progress
from pds_fast.training.reporting import create_reporter


class _StopRequestedError(Exception):
    """Unwinds the solver when a callback asks to stop the fit."""


@with_callbacks  # type: ignore[untyped-decorator]
def fit_with_callbacks(estimator: Any, fit: EstimatorFit, X: Any, y: Any, metadata: Any) -> None:
    """Fit `estimator` in a root task that has a subtask for each iteration.

    `metadata` maps the name of each hook to the parameters that are routed to it.
    """
    root = estimator._init_callback_context(max_subtasks=None)
    begin_arguments, end_arguments = (
        {"estimator": estimator, "X": X, "y": y, "metadata": metadata[hook_name]}
        for hook_name in ("on_fit_task_begin", "on_fit_task_end")
    )
    root.call_on_fit_task_begin(**begin_arguments)
    tasks = _IterationTasks(estimator, fit, root, begin_arguments, end_arguments)
    estimator._set_fit_result(tasks.fit_model(), fit.problem)
    root.call_on_fit_task_end(**end_arguments, reconstruction_attributes={})


class _IterationTasks:
    """Begins and ends one subtask for each iteration, and a last one that ends with no model."""

    def __init__(
        self,
        estimator: Any,
        fit: EstimatorFit,
        root: Any,
        begin_arguments: dict[str, Any],
        end_arguments: dict[str, Any],
    ) -> None:
        self._estimator, self._fit, self._root = estimator, fit, root
        self._begin_arguments, self._end_arguments = begin_arguments, end_arguments
        self._completed_count = 0
        self._print_progress = create_reporter(fit.options.progress, 1)
        # The solvers do not expose their iterates. They are deterministic, so if a hook takes
        # `fitted_estimator`, it comes from a second fit that stops at that iteration.
        silent_fit = replace(fit, options=replace(fit.options, progress=False))
        self._fit_truncated = lru_cache(1)(partial(silent_fit.fit_model, warn=False))

    def fit_model(self) -> Model:
        fit = replace(self._fit, options=replace(self._fit.options, progress=self._report_step))
        self._begin_task()
        try:
            model = fit.fit_model(self._estimator.max_iter)
            self._advance_to(model.n_iter)
        except _StopRequestedError:
            return self._fit_truncated(self._completed_count)
        self._task.call_on_fit_task_end(estimator=self._estimator)
        return model

    def _report_step(self, state: Progress) -> None:
        if self._print_progress is not None:
            self._print_progress(state)
        if state.rows == self._fit.problem.dataset.info.n_rows:  # Subsample steps do not count.
            self._advance_to(state.iteration)

    def _advance_to(self, iteration: int) -> None:
        while self._completed_count < iteration:
            self._completed_count += 1
            if self._task.call_on_fit_task_end(
                **self._end_arguments, reconstruction_attributes=self._compute_attributes
            ):
                raise _StopRequestedError
            self._begin_task()

    def _begin_task(self) -> None:
        self._task = self._root.subcontext(task_name="iteration")
        self._task.call_on_fit_task_begin(
            **self._begin_arguments, reconstruction_attributes=self._compute_attributes
        )

    def _compute_attributes(self) -> dict[str, Any]:
        """Return the estimator's attributes after the completed iterations."""
        snapshot = copy.copy(self._estimator)
        snapshot._set_fit_result(self._fit_truncated(self._completed_count), self._fit.problem)
        return vars(snapshot)
