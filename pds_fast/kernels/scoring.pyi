from enum import IntEnum

from pds_fast.arrays import Block, Floats

class Link(IntEnum):
    SCORE = 0
    SIGMOID = 1
    PROBABILITIES = 2
    LOG_PROBABILITIES = 3

def score(block: Block, w: Floats, link: int, out: Floats) -> bool: ...
def sigmoid(x: Floats, out: Floats) -> None: ...
def softmax(x: Floats, out: Floats) -> None: ...
