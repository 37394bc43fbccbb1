"""Argument validation, array type aliases and operating-system helpers."""
