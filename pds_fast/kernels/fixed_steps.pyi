from collections.abc import Callable

from pds_fast.utils.typing import Floats

class GradientFunction: ...

class CallbackGradient(GradientFunction):
    def __init__(
        self,
        function: Callable[[Floats, slice], Floats],
        n_rows: int,
        n_columns: int,
        n_scores: int,
    ) -> None: ...

class FixedStepDescent:
    n_steps: int
    relative_change: float
    def __init__(self, gradient: GradientFunction, w: Floats, batch_size: int) -> None: ...
    def take_steps(
        self,
        max_steps: int,
        coef_rate: float,
        intercept_rate: float,
        weight_decay: float,
        tol: float,
    ) -> bool: ...
