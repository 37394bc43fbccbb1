"""The examples in the README and in docs/ run as written."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_python_examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", list(filter(find_python_examples, PAGES)), ids=lambda page: page.name
)
def test_python_examples_run_and_create_linked_images(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    exec("\n".join(find_python_examples(page)), {})
    plt.close("all")
    for image_path in re.findall(r"!\[.*?\]\((.*?)\)", page.read_text()):
        is_benchmark_output = image_path.endswith("speed-ups.png")
        assert is_benchmark_output or (tmp_path / image_path).exists()
        assert (page.parent / image_path).exists()


def test_command_examples_run(tmp_path):
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/command.md").read_text(), re.DOTALL)[1]
    shell_function = f'pds-fast() {{ PYTHONPATH="{ROOT}" "{sys.executable}" -m pds_fast "$@"; }}\n'
    subprocess.run(
        ["bash", "-ec", shell_function + script], cwd=tmp_path, check=True, capture_output=True
    )
    assert (tmp_path / "predictions.csv").read_text().count("\n") == 6
