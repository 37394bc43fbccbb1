"""The functions of ``Pds::LogisticModel``, and softmax regression.

The docstrings use the original's notation: X has L rows and N columns, ``R = [1, X]``, and the
scores are ``R @ w``. A public w has N + 1 coefficients with the bias (the intercept) first. The
kernels and solvers store the bias last, and `arguments` converts between the two orders.
"""
