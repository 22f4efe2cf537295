"""The checks that an optimizer's author has written, for what only that optimizer does."""

from __future__ import annotations

from typing import Any

from optconform.harness import (
    ESSENTIAL,
    EVERY_MODE,
    FLOATS,
    Basis,
    Case,
    CheckRun,
    Ending,
    Failure,
    check,
    ending_of_own_check,
    plainest,
)


@check(
    "a check of your own fails",
    dtypes=FLOATS,
    modes=EVERY_MODE,
    basis=Basis.STRONGEST,
    name=lambda port: list(port.implementation.checks_by_name),
    evidence_for=ESSENTIAL,
    quick=plainest,
)
def test_own_checks(case: Case, name: str) -> None:
    """Each function in `checks` returns, and what it asserts holds."""
    runs: list[CheckRun] = []

    def start(*shapes: Any, **settings: Any) -> CheckRun:
        runs.append(CheckRun(case, *shapes, **settings))
        return runs[-1]

    try:
        case.port.implementation.checks_by_name[name](start)
        if not runs:
            raise ValueError("it never called start(), and so checked nothing")
        if any(run.is_unjudged for run in runs):
            raise ValueError("it expects something, and then calls no assert_matches_ method")
    except Failure as failure:
        failure.headline = failure.headline or f"the check {name} fails"
        raise
    except (Ending, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise ending_of_own_check(name, error) from error
