"""What tox runs in each environment: python -m benchmarks.matrix ENV [pytest's arguments]

With arguments, it runs the installed suite with them. Without, the ports in $TARGETS must get their
recorded results, each of their faults must still reproduce, and those in $OWN_TARGETS must pass
strictly. The one argument `recorded` leaves out the latter.
"""

from __future__ import annotations

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from tests.commands import ROOT

REPORTS = ROOT / ".tox" / "reports"
RECORD = ROOT / "benchmarks" / "verdicts.json"
REPRODUCERS = ROOT / "examples" / "reproducers"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--disable-warnings"]


def run_suite(*arguments: str) -> int:
    suite = ["--pyargs", "optconform.conformance", "--noconftest", "-n", "auto"]
    return subprocess.call([*PYTEST, *suite, "--maxprocesses=4", *arguments])


def targets_in(variable: str) -> list[str]:
    return [f"--impl={target}" for target in os.environ.get(variable, "").split()]


def hazards(port: dict[str, Any]) -> list[str]:
    return [finding["check"] for finding in port["findings"] if finding["level"] == "hazard"]


def results(report: dict[str, Any]) -> dict[str, str]:
    """For each port, one line that is held to the record. A pass that turns into a skip shows."""
    return {
        port["name"]: "; ".join(
            [
                port["verdict"],
                " ".join(f"{name}={value}" for name, value in port["variants"].items()),
                " ".join(
                    f"{outcome}={count}"
                    for outcome, count in sorted(port["counts"].items())
                    if count
                ),
                f"hazards: {' '.join(sorted(hazards(port))) or 'none'}",
            ]
        )
        for port in report["ports"]
    }


class Reproducer(NamedTuple):
    """Its docstring says what is wrong, which checks find it, and perhaps in which rules.

    A script of the library `laws` is for ports without a rule, and names those in place of rules.
    Where the library's authors state the limit themselves, `documented` says how.
    """

    script: Path
    what: str
    checks: list[str]
    rules: list[str]
    documented: str

    @classmethod
    def read(cls, script: Path) -> Reproducer:
        docstring = ast.get_docstring(ast.parse(script.read_text("utf-8"))) or ""
        what, *parts = re.split(r"\n(Found by|In|Documented):", docstring)
        fields = dict(zip(parts[::2], parts[1::2]))
        checks, rules = (re.findall(r"[\w.]+", fields.get(name, "")) for name in ("Found by", "In"))
        what, documented = (" ".join(x.split()) for x in (what, fields.get("Documented", "")))
        return cls(script, what, checks, rules, documented)


def reproducers(port: dict[str, Any], level: str = "fault") -> dict[str, list[Reproducer]]:
    """For the check that leads each fault or hazard of a port, the scripts that show one."""
    label, _, rule = port["name"].rpartition("/")
    library = label.partition(".")[0] or "laws"
    scripts = map(Reproducer.read, sorted(REPRODUCERS.glob(f"{library.replace('-', '_')}__*.py")))
    own = [each for each in scripts if rule in (each.rules or [rule])]
    checks = [finding["check"] for finding in port["findings"] if finding["level"] == level]
    return {check: [each for each in own if check in each.checks] for check in checks}


def differences(found: dict[str, str], recorded: dict[str, str]) -> list[str]:
    return [
        f"{name}: recorded {recorded.get(name)!r}, found {found.get(name)!r}"
        for name in sorted({*found, *recorded})
        if found.get(name) != recorded.get(name)
    ]


def problems_with(report: dict[str, Any], recorded: dict[str, str]) -> list[str]:
    problems, scripts = differences(results(report), recorded), set()
    for port in report["ports"]:
        for check, found in reproducers(port).items():
            scripts.update(each.script for each in found)
            problems += [f"{port['name']}: the fault in {check} has no reproducer"] * (not found)
    for port in report["ports"]:
        scripts.update(x.script for found in reproducers(port, "hazard").values() for x in found)
    for script in sorted(scripts):
        shown = subprocess.run([sys.executable, str(script)], capture_output=True, text=True)
        print(f"{script.name}: {shown.stdout.strip()}")
        if not shown.stdout.startswith("reproduced"):
            problems.append(f"a fault was found, and {script.name} does not reproduce it")
    return problems


def check_recorded(environment: str) -> int:
    report = REPORTS / f"{environment}.json"
    REPORTS.mkdir(parents=True, exist_ok=True)
    status = run_suite(*targets_in("TARGETS"), f"--impl-json={report}")
    # 1 is the verdict on a faulty port, and is judged below.
    if status not in (0, 1):
        return status
    recorded = json.loads(RECORD.read_text("utf-8")).get(environment, {})
    problems = problems_with(json.loads(report.read_text("utf-8")), recorded)
    print("\n".join(problems) or "Every result is as recorded.")
    return bool(problems)


def main(environment: str, *arguments: str) -> int:
    if arguments and arguments != ("recorded",):
        return run_suite(*arguments)
    statuses = [check_recorded(environment)]
    tests = ROOT / "tests" / f"test_{environment}.py"
    if tests.exists():
        statuses.append(subprocess.call([*PYTEST, "--noconftest", str(tests)]))
    if targets_in("OWN_TARGETS") and not arguments:
        statuses.append(run_suite(*targets_in("OWN_TARGETS"), "--impl-strict"))
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
