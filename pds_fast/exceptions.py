"""The errors and warnings that are specific to pds_fast."""

import os
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from numpy.linalg import LinAlgError

_PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep


class Option(NamedTuple):
    """A reference to a keyword argument within a message, with an optional value."""

    parameter: str
    value: object = None

    def __str__(self) -> str:
        return self.parameter if self.value is None else f"{self.parameter}={self.value!r}"


type MessageParts = tuple[str | Option, ...]


class OptionMessage(Exception):
    """A message made of text and `Option` parts, which the command renders as its flags."""

    def __init__(self, *parts: str | Option) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts

    def format_message(self, format_option: Callable[[Option], str]) -> str:
        """Return the message, with each option rendered by `format_option`."""
        return "".join(format_option(p) if isinstance(p, Option) else str(p) for p in self.parts)


class OptionError(OptionMessage, ValueError):
    """Invalid input that an option caused or can resolve."""


class OptionWarning(OptionMessage, UserWarning):
    """A warning that an option can resolve."""


class SingularMatrixError(LinAlgError):
    """The columns are linearly dependent, or nearly so: least squares has no unique solution."""


class ConvergenceWarning(OptionWarning):
    """A fit stopped before its bound on the optimality gap reached the tolerance."""


class SeparationWarning(OptionWarning):
    """The classes are completely or quasi-completely separated, so no finite optimum exists."""


def warn_user(*parts: str | Option, category: type[OptionWarning] = OptionWarning) -> None:
    """Issue a warning that is attributed to the first caller outside the package."""
    # A filter on scikit-learn's class can exist only once that is imported.
    if category is ConvergenceWarning and "sklearn.exceptions" in sys.modules:
        category = _create_sklearn_convergence_warning()
    warnings.warn(category(*parts), skip_file_prefixes=(_PACKAGE_DIRECTORY,))


@cache
def _create_sklearn_convergence_warning() -> type[ConvergenceWarning]:
    """Return a subclass of both `ConvergenceWarning` and scikit-learn's class of that name."""
    from sklearn import exceptions

    namespace = {"__module__": __name__, "__qualname__": "SklearnConvergenceWarning"}
    return type(
        "ConvergenceWarning", (ConvergenceWarning, exceptions.ConvergenceWarning), namespace
    )


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Resolve that subclass for `pickle`, with which worker processes return warnings."""
        if name != "SklearnConvergenceWarning":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _create_sklearn_convergence_warning()
