from pds_fast.kernels.evaluation import EvaluationResult
from pds_fast.kernels.evaluator import BlockEvaluator
from pds_fast.objectives._cholesky import CholeskyFactor
from pds_fast.objectives._penalty import Penalty
from pds_fast.utils.typing import Floats

class ExactNewtonIteration:
    w: Floats
    direction: Floats
    value: float
    decrement: float
    step_length: float
    evaluation: EvaluationResult
    factor: CholeskyFactor
    def __init__(
        self, evaluator: BlockEvaluator, penalty: Penalty, w: Floats, gram_scale: Floats
    ) -> None: ...
    def take_step(self, max_passes: int) -> bool: ...
