from enum import IntEnum

class Link(IntEnum):
    SCORE = 0
    SIGMOID = 1
    PROBABILITIES = 2
    LOG_PROBABILITIES = 3
    CLASS = 4

class Scorer:
    n_features: int
    n_scores: int
