"""End a pytest item as its case ended."""

from __future__ import annotations

import pytest

from ..analysis.results import CaseResult, Outcome
from ..report.text import indented, printable


def conclude(result: CaseResult, strict: bool, how_to_repeat: str) -> None:
    __tracebackhide__ = True
    if result.outcome is Outcome.SKIPPED:
        pytest.skip(printable(str(result.reason)))
    if result.outcome is Outcome.KNOWN_FAILURE:
        pytest.xfail(printable(str(result.reason)))
    problem = result.problem
    if problem is None:
        return
    lines = [problem.headline, problem.place, problem.detail, problem.remedy, problem.traceback]
    text = indented("\n".join(filter(None, [*lines, *problem.causes[:1], how_to_repeat])))
    if result.outcome is Outcome.HAZARD and not strict:
        pytest.skip(f"hazard: {text}")
    pytest.fail(text, pytrace=False)
