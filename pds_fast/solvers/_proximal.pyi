from pds_fast.utils.typing import Floats

def compute_proximal_step(
    matrix: Floats, scale: Floats, w: Floats, gradient: Floats, l1: Floats
) -> tuple[Floats, bool]: ...
