"""Times adelie on a saved binary job. It runs in its own environment, because it needs Python 3.12.

Usage: python adelie_path.py JOB. It prints the fastest time that is accurate at every C, as JSON.
"""

import json
import sys
import time
from typing import Any

import adelie
import numpy as np
from scipy import sparse

MAX_GAP = 1e-6
TOLERANCES = [10.0**-exponent for exponent in range(5, 14)]


def time_path(job: Any, X: Any, tol: float, n_threads: int) -> tuple[float, float]:
    """Return the time, and the largest relative excess over the job's objectives."""
    y, Cs, l1_ratio = job["y"], job["Cs"], float(job["l1_ratio"])
    start = time.perf_counter()
    state = adelie.grpnet(
        adelie.matrix.sparse(X, n_threads=n_threads) if sparse.issparse(X) else X,
        adelie.glm.binomial(y.astype(float)),
        alpha=l1_ratio,
        lmda_path=1 / (Cs * len(y)),
        tol=tol,
        irls_tol=tol,
        max_iters=10**7,
        early_exit=False,
        progress_bar=False,
        n_threads=n_threads,
    )
    seconds, values = time.perf_counter() - start, []
    for C, coef, intercept in zip(Cs, state.betas.toarray(), state.intercepts, strict=True):
        loss = np.logaddexp(0, (1 - 2 * y) * (X @ coef + intercept)).sum()
        values.append(C * loss + l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * coef @ coef)
    return seconds, float(np.max(values / job["objectives"] - 1))


def main() -> None:
    job = dict(np.load(sys.argv[1]))
    if "X" in job:
        X = np.asfortranarray(job["X"])
    else:
        X = sparse.csc_matrix((job["data"], job["indices"], job["indptr"]), tuple(job["shape"]))
    for tol in TOLERANCES:
        seconds, gap = time_path(job, X, tol, 1)
        if gap <= MAX_GAP:
            seconds = min(seconds, time_path(job, X, tol, int(job["n_threads"]))[0])
            break
    print(json.dumps({"seconds": seconds, "converged": gap <= MAX_GAP, "detail": f"tol={tol:g}"}))


if __name__ == "__main__":
    main()
