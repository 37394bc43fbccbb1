"""Build the extension modules, the vectorized ones once per instruction set.

The package metadata is in pyproject.toml.
"""

import os
import sys
import sysconfig
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

PACKAGE = Path("pds_fast")
VECTORIZED_SOURCES = [  # The slowest to compile come first. Every other source is built once.
    PACKAGE / "kernels/evaluator.pyx",
    PACKAGE / "kernels/scoring.pyx",
    PACKAGE / "kernels/split_counts.pyx",
    PACKAGE / "kernels/split_histogram.pyx",
    PACKAGE / "kernels/labels.pyx",
    PACKAGE / "objectives/_diagonal.pyx",
]
HEADERS = sorted(str(path) for pattern in ("*.pxd", "*.h") for path in PACKAGE.rglob(pattern))

# pds_fast/kernels/cpu.pyx tests for the same features at run time.
VARIANTS: dict[str, list[str]] = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    VARIANTS["avx2"] = ["-mavx2", "-mfma"]
    VARIANTS["avx512"] = [*VARIANTS["avx2"], "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]

MACROS: list[tuple[str, str | None]] = [
    ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
    # The inner loops branch on constant flags, which the compiler removes only after inlining.
    ("CYTHON_INLINE", "inline __attribute__((always_inline))"),
]
COMPILER_FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-Wno-unused",
    "-fno-inline-functions",
    "-fno-inline-functions-called-once",
]
CYTHON_FLAGS = ["-3", "-X", "cdivision=True,auto_pickle=False"]


class ParallelBuildExt(build_ext):
    """Runs Cython in a subprocess for each extension, so that cythonizing is also parallel."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def run(self) -> None:
        if self.editable_mode:  # The default is a temporary directory, which forces a full build.
            self.build_lib = "build/editable"
        super().run()

    def build_extension(self, extension: Extension) -> None:
        (source,) = extension.sources
        output_path = self.get_ext_fullpath(extension.name)
        if self.force or newer_group([source, *extension.depends], output_path):
            c_path = Path(self.build_temp, f"{extension.name}.c")
            c_path.parent.mkdir(parents=True, exist_ok=True)
            options = [*CYTHON_FLAGS, "--module-name", extension.name, "-o", str(c_path)]
            self.spawn([sys.executable, "-m", "cython", *options, source])
            extension.sources = [str(c_path)]
            super().build_extension(extension)
            extension.sources = [source]


def create_extension(source: Path, suffix: str, flags: list[str]) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts) + suffix,
        [str(source)],
        include_dirs=[str(PACKAGE / "kernels"), numpy.get_include()],
        depends=[*HEADERS, "setup.py"],
        define_macros=MACROS,
        extra_compile_args=[*COMPILER_FLAGS, *flags],
    )


extensions = [
    create_extension(source, f"_{variant}", flags)
    for source in VECTORIZED_SOURCES
    for variant, flags in VARIANTS.items()
]
extensions += [
    create_extension(source, "", [])
    for source in sorted(PACKAGE.rglob("*.pyx"))
    if source not in VECTORIZED_SOURCES
]
setup(ext_modules=extensions, cmdclass={"build_ext": ParallelBuildExt})
