"""What tox runs in each environment: python -m benchmarks.matrix ENV [pytest's arguments]

With arguments, it runs the installed suite with them. Without, fused must pass strictly, the ports
in $TARGETS must get their recorded verdicts, and each recorded fault must still reproduce.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from tests.commands import ROOT

REPORTS = ROOT / ".tox" / "reports"
RECORD = ROOT / "benchmarks" / "verdicts.json"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--disable-warnings"]


def run_suite(*arguments: str) -> int:
    suite = ["--pyargs", "optconform.conformance", "--noconftest", "-n", "auto"]
    return subprocess.call([*PYTEST, *suite, "--maxprocesses=4", *arguments])


def verdicts(report: dict[str, Any]) -> dict[str, str]:
    """For each port but fused, one line that is held to the record."""
    return {
        port["name"]: "; ".join(
            [port["verdict"], *(f"{name}={value}" for name, value in port["variants"].items())]
        )
        for port in report["ports"]
        if port["target"] != "fused"
    }


def reproducers(port: dict[str, Any]) -> list[tuple[dict[str, Any], Path]]:
    """Each fault of a port, with the script that is named after its target and check."""
    target = port["target"].replace("-", "_")
    return [
        (finding, ROOT / "examples" / "reproducers" / f"{target}_{finding['check']}.py")
        for finding in port["findings"]
        if finding["level"] == "fault" and target != "fused"
    ]


def differences(found: dict[str, str], recorded: dict[str, str]) -> list[str]:
    return [
        f"{name}: recorded {recorded.get(name)!r}, found {found.get(name)!r}"
        for name in sorted({*found, *recorded})
        if found.get(name) != recorded.get(name)
    ]


def problems_with(report: dict[str, Any], recorded: dict[str, str]) -> list[str]:
    problems = differences(verdicts(report), recorded)
    for port in report["ports"]:
        if port["target"] == "fused" and (port["verdict"] != "conforms" or port["findings"]):
            problems.append(f"{port['name']} does not pass strictly")
    for script in sorted({path for port in report["ports"] for _, path in reproducers(port)}):
        shown = subprocess.run([sys.executable, str(script)], capture_output=True, text=True)
        print(f"{script.name}: {shown.stdout.strip()}")
        if not shown.stdout.startswith("reproduced"):
            problems.append(f"a fault was found, and {script.name} does not reproduce it")
    return problems


def main(environment: str, *arguments: str) -> int:
    if arguments:
        return run_suite(*arguments)
    targets = os.environ["TARGETS"].split() + ["fused"] * environment.startswith("tf")
    report = REPORTS / f"{environment}.json"
    REPORTS.mkdir(parents=True, exist_ok=True)
    if report.exists():
        report.unlink()
    status = run_suite(*(f"--impl={target}" for target in targets), f"--impl-json={report}")
    # 1 is the verdict on a faulty port, and is judged below.
    if status not in (0, 1):
        return status
    recorded = json.loads(RECORD.read_text("utf-8")).get(environment, {})
    problems = problems_with(json.loads(report.read_text("utf-8")), recorded)
    print("\n".join(problems) or "Every verdict is as recorded.")
    if not environment.startswith("tf"):
        tests = ["--noconftest", str(ROOT / "tests" / f"test_{environment}.py")]
        return subprocess.call([*PYTEST, *tests]) or bool(problems)
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
