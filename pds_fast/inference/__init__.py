"""Standard errors, tests and confidence intervals for a fitted logistic model."""
