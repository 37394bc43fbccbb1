from pds_fast.utils.typing import Array, Floats

class Penalty:
    l2: Floats
    l1: Floats
    sum_to_zero: bool
    min_l2: float
    min_l1: float
    def __init__(
        self, n_scores: int, n_columns: int, l2: float | Floats, l1: float | Floats
    ) -> None: ...
    def compute_value_and_add_gradient(self, w: Floats, gradient: Floats | None) -> float: ...
    def compute_predicted_decrease(self, w: Floats, gradient: Floats, step: Floats) -> float: ...
    def compute_min_norm_subgradient(self, w: Floats, gradient: Floats) -> tuple[Floats, Array]: ...
    def compute_scale_floor(
        self, gradient: Floats, value: float, out: Floats | None = None
    ) -> Floats: ...
