"""Run the README's example on an installed package, then check each extra in the arguments."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import pds_fast

ROOT = Path(__file__).parents[1]
PACKAGE_DATA = [
    "py.typed",
    "api.pxd",
    "kernels/scorer.pxd",
    "kernels/evaluator.pyi",
    "solvers/_newton.pyi",
]


def run_examples(page: str) -> dict[str, Any]:
    """Execute the Python code blocks of a Markdown page, and return their globals."""
    namespace: dict[str, Any] = {"print": lambda *_: None}
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    exec("\n".join(blocks), namespace)
    return namespace


def run_commands(readme: dict[str, Any]) -> None:
    Path("t.csv").write_text("x,y\n" + "1,a\n2,b\n3,a\n" * 9)
    for arguments in ("fit t.csv -t y -o m", "predict m t.csv", "curves t.csv -t y -o c.png"):
        command = Path(sys.executable).with_name("pds-fast")
        subprocess.run([command, *arguments.split()], check=True, stdout=subprocess.DEVNULL)


EXTRA_CHECKS = {
    "cli": run_commands,
    "dask": lambda _: run_examples("docs/dask.md"),
    "files": lambda _: run_examples("docs/files.md"),
    "onnx": lambda readme: readme["model"].to_onnx(),
    "plot": lambda readme: pds_fast.learning_curves(
        *[readme["X"], readme["y"] == "late"] * 2
    ).plot(),
    "sklearn": lambda _: run_examples("docs/scikit-learn.md"),
}

if __name__ == "__main__":
    package_directory = Path(pds_fast.__file__).parent
    assert ROOT not in package_directory.parents, f"pds_fast was imported from the checkout {ROOT}"
    for name in PACKAGE_DATA:
        assert (package_directory / name).exists(), f"{name} is missing from {package_directory}"
    readme = run_examples("README.md")
    assert readme["model"].converged
    for extra in sys.argv[1:]:
        EXTRA_CHECKS[extra](readme)
    print("smoke test passed with", sys.argv[1:] or "no extra")
