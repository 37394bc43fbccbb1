"""Conversion of raw columns and labels to a numeric matrix and class indices."""
