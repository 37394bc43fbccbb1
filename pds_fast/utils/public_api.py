"""Marks the classes and functions that `pds_fast` exports."""


def set_public_module[T](definition: T) -> T:
    """Set `__module__` to "pds_fast", so that pickles do not depend on the package's layout."""
    definition.__module__ = "pds_fast"
    return definition
