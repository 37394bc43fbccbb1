"""The arguments of `fit` that are not data."""

from dataclasses import dataclass

from pds_fast.exceptions import Option, OptionError
from pds_fast.model import LOSSES
from pds_fast.objectives.losses import (
    HingeLoss,
    LogisticLoss,
    Loss,
    MultinomialLoss,
    SquaredHingeLoss,
)
from pds_fast.training.reporting import ProgressCallback
from pds_fast.utils.validation import require_count, require_positive

LOSS_TYPES = {"logistic": LogisticLoss, "hinge": HingeLoss, "squared_hinge": SquaredHingeLoss}


@dataclass(frozen=True)
class FitOptions:
    """Validated on construction. `fit` documents each field."""

    loss: str = "logistic"
    C: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    tol: float | None = None
    max_iter: int = 10_000
    progress: bool | ProgressCallback = False

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise ValueError(
                f"loss must be one of {', '.join(map(repr, LOSSES))}, not {self.loss!r}"
            )
        require_positive(self.C, "C", allow_inf=True)
        if require_positive(self.l1_ratio, "l1_ratio", allow_zero=True) > 1:
            raise OptionError(Option("l1_ratio"), f" must be from 0 to 1, not {self.l1_ratio!r}")
        if self.loss == "hinge" and self.l1_ratio:
            raise ValueError("the plain hinge takes no L1 penalty; use loss='squared_hinge'")
        if self.fit_intercept not in (True, False):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        if self.tol is not None:
            require_positive(self.tol, "tol")
        require_count(self.max_iter, "max_iter")

    def create_loss(self, n_classes: int) -> Loss:
        loss_type = LOSS_TYPES[self.loss]
        return (
            MultinomialLoss(n_classes)
            if loss_type is LogisticLoss and n_classes > 2
            else loss_type()
        )
