"""Compare fits of seeded random problems with a reference solver.

Run as ``python -m ci.differential FIRST_SEED LAST_SEED [PROBLEM_TYPE]``. Every fit that warns or
violates its tolerance is printed, and only a violation makes the exit status nonzero. The problem
type "wide" has a slow reference solver, so it runs only if it is named.
"""

import sys
from collections import Counter

from tests.problems import PROBLEM_TYPES, WARNING_PREFIX, find_tolerance_violation

if __name__ == "__main__":
    problem_types = sys.argv[3:4] or PROBLEM_TYPES
    outcomes: Counter[str] = Counter(passed=0, warned=0, failed=0)
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        problem_type = problem_types[seed // 3 % len(problem_types)]
        if message := find_tolerance_violation(seed, problem_type):
            print(f"seed {seed}, {problem_type}: {message}", flush=True)
            outcomes["warned" if message.startswith(WARNING_PREFIX) else "failed"] += 1
        else:
            outcomes["passed"] += 1
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    sys.exit(outcomes["failed"] > 0)
