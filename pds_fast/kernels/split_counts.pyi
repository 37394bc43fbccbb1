from pds_fast.utils.typing import Array, Block, Floats

def count_positive_side(
    block: Block, y: Array, w: Floats, center: Floats | None, finite_difference_steps: Floats | None
) -> tuple[tuple[int, int], Floats, int, bool]: ...
