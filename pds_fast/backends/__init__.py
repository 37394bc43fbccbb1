"""Numerical operations on one in-memory matrix, and estimates of their cost."""
