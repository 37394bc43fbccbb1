"""Format pytest-benchmark's JSON output as Markdown tables.

``python -m benchmarks.report RESULTS.json`` prints every job with its target and its baselines.
With ``--docs`` it also writes a condensed table for each measured section to docs/benchmarks.md,
and redraws the chart.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib.figure import Figure

PAGE_PATH = Path(__file__).parents[1] / "docs" / "benchmarks.md"
CHART_SECTIONS = "Dense|Hinge|Files"
"""A pattern for the sections that time complete fits."""
LARGE_DENSE_JOBS = "Dense logistic regression", "6x"
"""The section and the target of the jobs in the headline geometric mean."""
LARGE_DENSE_MEAN_TARGET = 15

Result = dict[str, Any]
"""The `extra_info` that `Recorder` stores for one job."""
Row = dict[str, str]
"""Maps column headings to cells."""


def format_duration(seconds: float) -> str:
    """Format a duration with three significant digits."""
    units = [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]
    unit, scale = next((item for item in units if seconds >= item[1]), units[-1])
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def format_range(values: Iterable[float], format_value: Callable[[float], str]) -> str:
    """Format the minimum and the maximum, or one value if they look the same."""
    ordered = sorted(values)
    endpoints = dict.fromkeys(map(format_value, ordered[:1] + ordered[-1:]))
    return "\N{EN DASH}".join(endpoints)


def format_table(rows: list[Row]) -> str:
    """Format a Markdown table, omitting columns that are empty in every row."""
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    lines = [headings, *([row[heading] for heading in headings] for row in rows)]
    header, *body = ("| " + " | ".join(cells) + " |" for cells in lines)
    return "\n".join([header, "|" + "---|" * len(headings), *body])


def _format_baseline(timing: dict[str, Any]) -> str:
    outcome = format_duration(timing["seconds"]) if timing["converged"] else "did not converge"
    return f"{timing['name']} {outcome} ({timing['detail']})".removesuffix(" ()")


def _format_avx2_speedups(results: list[Result]) -> str:
    speedups = [
        result["baselines"][0]["seconds"] / result["avx2_seconds"]
        for result in results
        if "avx2_seconds" in result
    ]
    return format_range(speedups, "{:.1f}x".format)


def _format_headline(section: str, results: list[Result]) -> str:
    speedups = [
        result["speedup"] for result in results if (section, result["target"]) == LARGE_DENSE_JOBS
    ]
    if not speedups:
        return ""
    return f"Geometric mean of the {len(speedups)} large jobs: **{geometric_mean(speedups):.1f}x**."


def _create_console_row(result: Result) -> Row:
    baselines, p99_seconds = result.get("baselines"), result.get("p99_seconds")
    return {
        "Job": result["job"],
        "Time": format_duration(result["seconds"]),
        "99th percentile": format_duration(p99_seconds) if p99_seconds else "",
        "Fastest peer": _format_baseline(baselines[0]) if baselines else "",
        "Result": result["measured"],
        "With AVX2": _format_avx2_speedups([result]),
        "Target": result["target"] + ("" if result["is_met"] else ", **missed**"),
        "Reads": f"{result['reads']:.1f}" if baselines and "reads" in result else "",
        "Extra memory": f"{result['extra_memory']:.1%}" if "extra_memory" in result else "",
    }


def format_console_section(section: str, results: list[Result]) -> str:
    """Format every job with its target, followed by the timings of the slower baselines."""
    paragraphs = [f"## {section}", format_table(list(map(_create_console_row, results)))]
    if headline := _format_headline(section, results):
        paragraphs.append(f"{headline} The target is {LARGE_DENSE_MEAN_TARGET}x.")
    slower_baselines = [
        f"- {result['job']}: {'; '.join(map(_format_baseline, result['baselines'][1:]))}"
        for result in results
        if len(result.get("baselines", ())) > 1
    ]
    if slower_baselines and not section.startswith("Survey"):
        paragraphs += ["Slower peers:", "\n".join(slower_baselines)]
    return "\n\n".join(paragraphs)


def _format_result_range(results: list[Result]) -> str:
    """Format the range of a group's speedups or, if it has no baselines, of its reads."""
    if len(results) == 1:
        return results[0]["measured"]
    key = "speedup" if "speedup" in results[0] else "reads"
    measured = {result[key]: result["measured"] for result in results}
    return format_range(measured, measured.__getitem__).replace(" reads\N{EN DASH}", "\N{EN DASH}")


def _create_docs_row(label: str, results: list[Result]) -> Row:
    fastest = [result["baselines"][0] for result in results if "baselines" in result]
    libraries = {re.split("[ ,']", timing["name"])[0] for timing in fastest if timing["converged"]}
    return {
        "Job": label,
        "Time": format_range((result["seconds"] for result in results), format_duration),
        "Fastest peer": ", ".join(sorted(libraries)) or ("none" if fastest else ""),
        "Result": _format_result_range(results),
    }


def _create_survey_row(label: str, results: list[Result]) -> Row:
    speedups = [result["speedup"] for result in results if "speedup" in result]
    return {
        "Jobs": f"{label} ({len(results)})" if len(results) > 1 else label,
        "Result": _format_result_range(results),
        "Mean": f"{geometric_mean(speedups):.1f}x" if len(speedups) > 1 else "",
        "With AVX2": _format_avx2_speedups(results),
    }


def format_docs_section(section: str, results: list[Result], machine_info: dict[str, Any]) -> str:
    """Format one row for each group of jobs, without targets, and a caption with the hardware."""
    groups = defaultdict(list)
    for result in results:
        groups[result["group"] or result["job"]].append(result)
    create_row = _create_survey_row if section.startswith("Survey") else _create_docs_row
    table = format_table([create_row(*group) for group in groups.items()])
    extra_memory = [result["extra_memory"] for result in results if "extra_memory" in result]
    processor = machine_info["cpu"].get("brand_raw", machine_info["machine"])
    caption = [
        _format_headline(section, results),
        f"Extra memory: {format_range(extra_memory, '{:.1%}'.format)}." if extra_memory else "",
        f"Hardware: {processor}, {machine_info['n_threads']} threads.",
    ]
    return f"{table}\n\n{' '.join(filter(None, caption))}"


def draw_chart(page: str) -> Figure:
    """Plot the speedups in the page's tables, which include sections that were not rerun."""
    sections = re.findall(f"<!-- (?:{CHART_SECTIONS}).*?<!-- end -->", page, re.DOTALL)
    row_pattern = r"^\| ([^|]+) \| [^|]+ \| ([^|]+) \| ((?:over )?([\d.]+)x) \|$"
    rows = re.findall(row_pattern, "\n".join(sections), re.MULTILINE)
    jobs, libraries, labels, speedups = zip(*rows, strict=True)
    job_labels = [
        job if library == "none" else f"{job} ({library})"
        for job, library in zip(jobs, libraries, strict=True)
    ]
    figure = Figure(figsize=(8, 0.2 * len(rows) + 0.8), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh(range(len(rows)), [float(speedup) - 1 for speedup in speedups], left=1)
    ax.bar_label(bars, labels, padding=2, fontsize=8)
    ax.set_yticks(range(len(rows)), job_labels, fontsize=8)
    ax.set(xscale="log", xlabel="speedup over the fastest peer", ylim=(len(rows), -1))
    ax.margins(x=0.2)
    return figure


def update_docs(sections: dict[str, list[Result]], machine_info: dict[str, Any]) -> None:
    """Replace the text between each section's markers in the page, and redraw the chart."""
    page = PAGE_PATH.read_text()
    for section, results in sections.items():
        start = page.index(marker := f"<!-- {section} -->\n") + len(marker)
        stop = page.index("<!-- end -->", start)
        page = f"{page[:start]}{format_docs_section(section, results, machine_info)}\n{page[stop:]}"
    PAGE_PATH.write_text(page)
    draw_chart(page).savefig(PAGE_PATH.with_name("speed-ups.png"), dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--docs", action="store_true")
    arguments = parser.parse_args()
    report = json.loads(arguments.results.read_text())
    sections = defaultdict(list)
    for benchmark in report["benchmarks"]:
        if "measured" in benchmark["extra_info"]:  # A failed or interrupted job has no result.
            sections[benchmark["group"]].append(benchmark["extra_info"])
    for section, results in sections.items():
        print(f"\n{format_console_section(section, results)}")
    if arguments.docs:
        update_docs(sections, report["machine_info"])


if __name__ == "__main__":
    main()
