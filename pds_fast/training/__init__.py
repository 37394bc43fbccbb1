"""`fit` and `fit_path`: from training data and options to models."""
