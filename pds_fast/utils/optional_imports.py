"""The import of optional dependencies."""

from importlib import import_module
from typing import Any


def import_optional(module: str, extra: str) -> Any:
    """Import `module`, or raise an ImportError that names the `extra` that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this feature requires {module.partition('.')[0]}, from the {extra!r} extra: "
            f'run pip install ".[{extra}]" in the pds_fast source directory'
        ) from error
