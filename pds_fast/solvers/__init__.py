"""Minimize an `Objective`. Solvers see its values and declared traits, and never X."""
