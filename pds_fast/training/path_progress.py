"""Progress reports on a set of regularization paths, which may run in several threads."""

import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pds_fast.utils.public_api import set_public_module


@set_public_module
@dataclass(frozen=True)
class PathProgress:
    """The state of `fit_path`. There is one fit for each C, on all rows and on each fold.

    Attributes
    ----------
    completed_fits, total_fits : int
    """

    completed_fits: int
    total_fits: int


type PathProgressCallback = Callable[[PathProgress], object]


class PathProgressCounter:
    """Sums the completed fits of all paths, and reports each increase from one thread at a time."""

    def __init__(self, progress: bool | PathProgressCallback, fit_counts: Sequence[int]) -> None:
        self._report = progress if callable(progress) else self._print_progress
        self._completed_counts, self._total = [0] * len(fit_counts), sum(fit_counts)
        self._lock, self._printed_percent = threading.Lock(), -1
        self._report(PathProgress(0, self._total))

    def set_completed_count(self, path_index: int, count: int) -> None:
        with self._lock:
            if count > self._completed_counts[path_index]:
                self._completed_counts[path_index] = count
                self._report(PathProgress(sum(self._completed_counts), self._total))

    def _print_progress(self, state: PathProgress) -> None:
        """Print at most one line for each percent."""
        completed, total = state.completed_fits, state.total_fits
        if (percent := 100 * completed // total) > self._printed_percent:
            self._printed_percent = percent
            print(f"{percent:3}%  {completed:,} of {total:,} fits", file=sys.stderr)
