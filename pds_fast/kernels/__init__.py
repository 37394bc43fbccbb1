"""Compiled loops over one block of rows. They use no threads and read no files.

Each vectorized module is built once per instruction set. The best variant that the processor
supports is used, unless the environment variable PDS_FAST_KERNELS names another.
"""

import os
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from pds_fast.kernels.cpu import get_supported_variants as get_supported_variants

VECTORIZED_MODULES = ("evaluator", "labels", "scoring", "split_counts", "split_histogram")
VARIANT = os.environ.get("PDS_FAST_KERNELS", "").strip().lower() or get_supported_variants()[-1]
if VARIANT not in get_supported_variants():
    raise ImportError(
        f"PDS_FAST_KERNELS is {VARIANT!r}, but this processor supports only "
        + ", ".join(get_supported_variants())
    )


def import_variant(module_name: str, variant: str = VARIANT) -> ModuleType:
    """Import one variant of a vectorized module, by its absolute name or relative to `kernels`."""
    return import_module(f"{module_name}_{variant}", __name__)


if TYPE_CHECKING:
    from pds_fast.kernels import (
        evaluator as evaluator,
        labels as labels,
        scoring as scoring,
        split_counts as split_counts,
        split_histogram as split_histogram,
    )
else:

    def __getattr__(name: str) -> ModuleType:
        # Modules load on first use, so a process that only predicts loads only `scoring`.
        if name not in VECTORIZED_MODULES:
            raise AttributeError(name)
        globals()[name] = import_variant(f".{name}")
        return globals()[name]
