"""Run one case, and say in plain data how it ended."""

from __future__ import annotations

import math
import traceback
import warnings
from typing import Any, Dict

from optconform.conformance.harness import tracebacks
from optconform.conformance.harness.case import Case
from optconform.conformance.harness.comparison import Mismatch
from optconform.conformance.harness.identification import Variants
from optconform.conformance.harness.outcomes import NotRun, Violation
from optconform.conformance.harness.port import matching
from optconform.conformance.report.diagnosis import diagnose
from optconform.conformance.report.script import reproducing_script
from optconform.reference import Rule

# Crosses from xdist's workers to the controller, so it holds only built-in types.
# "outcome" is passed, failed, hazard, known_failure, skipped or error (the suite's own).
Result = Dict[str, Any]


def judge(case: Case, with_script: bool = False) -> Result:
    reason = case.port.reason_not_to_run(case.words)
    if reason:
        return {"outcome": "skipped", "reason": reason}
    # Some inputs are meant to draw warnings, such as a missing gradient.
    with case, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = _run(case, with_script)
    known = matching(case.port.implementation.known_failures, case.words)
    if known and result["outcome"] in ("failed", "hazard"):
        return {**result, "outcome": "known_failure", "reason": known}
    if known and result["outcome"] == "passed":
        detail = f"it is declared as a known failure ({known}); remove or narrow that entry"
        return {"outcome": "failed", "headline": "a known failure passes", "detail": detail}
    return result


def _run(case: Case, with_script: bool) -> Result:
    check = case.check
    try:
        if check.hazard:
            _require_conformance(case)
        check.function(case, **case.extras)
    except NotRun as reason:
        return {"outcome": "skipped", "reason": str(reason)}
    except Violation as violation:
        result = describe(violation, find_cause=not check.hazard)
        remedy, error = check.hazard, violation
    except (Exception, SystemExit) as raised:
        if not tracebacks.passes_through_adapter(raised):
            return {
                "outcome": "error",
                "headline": "the suite could not judge this case",
                "detail": tracebacks.one_line(raised),
                "traceback": traceback.format_exc(),
            }
        refused = [word for word in case.words if word in case.port.api.optional]
        if refused:
            return {"outcome": "skipped", "reason": f"not offered: the rate as a {refused[0]}"}
        result = {
            "raised": tracebacks.one_line(raised),
            "traceback": tracebacks.port_traceback(raised),
        }
        remedy, error = check.hazard or check.hazard_if_raises, raised  # type: ignore[assignment]
        if not remedy:
            result["headline"] = "the port raised an exception"
    else:
        return {"outcome": "passed"}
    if with_script and not remedy:
        result["script"] = reproducing_script(case, error)
    outcome = {"outcome": "hazard", "remedy": remedy} if remedy else {"outcome": "failed"}
    return {"headline": check.headline, **outcome, **result}


def _require_conformance(case: Case) -> None:
    """A wrong formula would otherwise show again as every hazard."""
    try:
        case.assert_follows_reference(case.inputs.trial())
    except NotRun:
        raise
    except Exception as error:
        if isinstance(error, Violation) or tracebacks.passes_through_adapter(error):
            raise NotRun("hazards are not judged where the plain update fails") from error
        raise


def describe(violation: Violation, find_cause: bool = True) -> Result:
    if not isinstance(violation, Mismatch):
        return {"detail": str(violation)}
    errors, bounds = violation.history()
    return {
        "place": violation.place,
        "detail": str(violation),
        "causes": list(diagnose(violation.recording, violation.rule)) if find_cause else [],
        "mismatch": {
            "step": violation.step,
            "element": violation.element,
            "moved": _finite(violation.moved),
            "expected": _finite(violation.expected),
            "bound": violation.bound,
            "first_step": violation.recording.trial.idle_steps + 1,
            "errors": list(map(_finite, errors)),
            "bounds": list(map(_finite, bounds)),
        },
    }


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def findings_so_far(variants: Variants, rule: Rule) -> Result:
    """The variants identified, and whether they are only the nearest to a wrong plain update."""
    plain = variants.fits.get("dense")
    return {"variants": variants.describe(rule), "nearest": bool(plain and not plain.exact)}
