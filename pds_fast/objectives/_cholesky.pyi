from collections.abc import Callable

from pds_fast.utils.typing import Floats

class CholeskyFactor:
    scale: Floats
    def __init__(
        self,
        gram: Floats,
        gram_scale: Floats,
        ridge: Floats,
        floor: Floats,
        sum_to_zero: bool,
        is_float32: bool,
        map_tiles: Callable[[Callable[[int], None], range], object] | None = None,
    ) -> None: ...
    def solve(self, gradient: Floats) -> Floats: ...
    def get_matrix(self) -> Floats: ...
    def get_shift(self) -> float: ...
    def estimate_min_eigenvalue(self) -> float: ...
    def project_onto_unresolved(self, gradient: Floats, threshold: float) -> Floats | None: ...
