"""Merge tox's reports into the scoreboard and its record: python -m benchmarks.scoreboard"""

from __future__ import annotations

import collections
import json
from typing import Any, Iterator

from benchmarks import matrix
from optconform.conformance.report.text import phrase

PAGE = matrix.ROOT / "docs" / "scoreboard.md"
MARK = "<!-- The rest is written by `python -m benchmarks.scoreboard`. -->"

# Environment, then the port's part of its report.
Results = dict[str, dict[str, Any]]


def title(report: dict[str, Any]) -> str:
    versions = report["environment"]
    if "tensorflow" in versions:
        return "TF " + versions["tensorflow"].rpartition(".")[0]
    name = next(name for name in versions if name in ("torch", "optax"))
    return f"{name} {'.'.join(versions[name].split('.')[:2])}"


def cell(port: dict[str, Any] | None) -> str:
    if port is None:
        return ""
    count = len(matrix.hazards(port))
    verdict = {"conforms": "ok", "does not conform": "**fault**"}.get(port["verdict"])
    return (verdict or port["verdict"]) + f" ({count})" * bool(count)


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def gather(results: Results, texts: Any) -> str:
    """Each text, with its environments unless it holds in all of the port's."""
    found = collections.defaultdict(list)
    for environment, port in results.items():
        for text in dict.fromkeys(texts(port)):
            found[text].append(environment)
    return "; ".join(
        text + f" ({', '.join(titles)})" * (len(titles) < len(results))
        for text, titles in found.items()
    )


def faults(port: dict[str, Any]) -> Iterator[str]:
    for script in filter(None, matrix.reproducers(port).values()):
        yield f"[{matrix.description(script)[0]}](../{script.relative_to(matrix.ROOT).as_posix()})"


def render(reports: dict[str, dict[str, Any]]) -> str:
    ports: dict[str, Results] = collections.defaultdict(dict)
    for report in reports.values():
        for port in report["ports"]:
            ports[port["name"]][title(report)] = port
    ports = dict(sorted(ports.items()))
    return "\n\n".join(sections(reports, ports)) + "\n"


def sections(reports: dict[str, dict[str, Any]], ports: dict[str, Results]) -> Iterator[str]:
    titles = list(map(title, reports.values()))
    yield "## Verdicts"
    yield "The number in brackets counts hazards. An empty cell was not run."
    rows = [[name, *(cell(own.get(t)) for t in titles)] for name, own in ports.items()]
    yield table(["Port", *titles], rows)

    yield "## Faults"
    yield "Each links to a script that shows it without optconform."
    rows = [[name, gather(own, faults)] for name, own in ports.items()]
    yield table(["Port", "Faults"], [row for row in rows if row[1]])

    yield "## Variants and hazards"
    yield "A hazard is named after [its check](checks.md#hazards)."
    rows = [
        [
            name,
            gather(own, lambda port: [phrase("", port["variants"])]),
            gather(own, matrix.hazards),
        ]
        for name, own in ports.items()
    ]
    yield table(["Port", "Variant", "Hazards"], rows)

    yield "## Environments"
    rows = []
    for environment, report in reports.items():
        versions = ", ".join(f"{name} {number}" for name, number in report["environment"].items())
        counts = sum(
            (collections.Counter(p["counts"]) for p in report["ports"]), collections.Counter()
        )
        numbers = [f"{counts[outcome]:,}" for outcome in ("passed", "failed", "hazard", "skipped")]
        rows.append([f"`{environment}`", versions, *numbers])
    yield table(["tox -e", "Versions", "Passed", "Failed", "Hazards", "Skipped"], rows)


def main() -> None:
    recorded = json.loads(matrix.RECORD.read_text("utf-8"))
    reports = {}
    for environment in recorded:
        path = matrix.REPORTS / f"{environment}.json"
        if not path.exists():
            continue
        reports[environment] = json.loads(path.read_text("utf-8"))
        if not reports[environment]["complete"]:
            raise SystemExit(f"{environment} did not finish; run: tox -e {environment}")
    introduction = PAGE.read_text("utf-8").partition(MARK)[0]
    missing = ", ".join(f"`{name}`" for name in recorded if name not in reports)
    note = f"Not run on the present checks, and so red until they are recorded: {missing}.\n\n"
    PAGE.write_text(f"{introduction}{MARK}\n\n{note * bool(missing)}{render(reports)}", "utf-8")
    verdicts = {environment: matrix.results(report) for environment, report in reports.items()}
    matrix.RECORD.write_text(json.dumps({**recorded, **verdicts}, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    main()
