from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult
from pds_fast.kernels.fixed_steps import GradientFunction
from pds_fast.utils.typing import Array, Block, Floats

class BlockEvaluator(GradientFunction):
    def __init__(
        self,
        block: Block,
        y: Array,
        sample_weight: Floats | None,
        request: EvaluationRequest,
        first_row: int = 0,
    ) -> None: ...
    def evaluate(self) -> EvaluationResult: ...
    def reevaluate(self, w: Floats, step: Floats) -> EvaluationResult: ...
