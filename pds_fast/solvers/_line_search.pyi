class LineSearch:
    length: float
    is_done: bool
    def __init__(
        self, value: float, decrement: float, length: float, rounding_error: float
    ) -> None: ...
    def record_trial(self, value: float, slope_change: float) -> bool: ...

def predict_step_length(
    length: float, score_change: float, rate: float, slope_ratio: float
) -> float: ...
