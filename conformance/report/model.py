"""Gather the records of single cases into the report that every format shows."""

from __future__ import annotations

import collections
import itertools
import re
from typing import Any, Dict, Iterable, Iterator, Sequence

from optconform.reference.precision import FORMATS

FORMAT, VERSION = "optconform.report", 1
CONFORMS, KNOWN, FAILS, NOT_JUDGED = (
    "conforms",
    "conforms except for known failures",
    "does not conform",
    "not judged",
)
OUTCOMES = ("passed", "failed", "known_failure", "hazard", "skipped", "error")

Record = Dict[str, Any]
# See report.schema.json.
Report = Dict[str, Any]

_LEVELS = {"failed": "fault", "error": "error", "known_failure": "known", "hazard": "hazard"}
_OPTIONAL = ("place", "remedy", "reason", "traceback", "mismatch", "script")


def build_report(records: Iterable[Record], seed: int, strict: bool, complete: bool) -> Report:
    """The result does not depend on the order in which cases finished."""
    by_port = collections.defaultdict(list)
    environment = {}
    for record in sorted(records, key=lambda r: (r["port"]["order"], r["order"])):
        by_port[record["port"]["name"]].append(record)
        environment.update(record["port"]["versions"])
    ports = [_port(own, strict, complete) for own in by_port.values()]
    verdicts = [port["verdict"] for port in ports] or [NOT_JUDGED]
    return {
        "format": FORMAT,
        "version": VERSION,
        "verdict": min(verdicts, key=[FAILS, NOT_JUDGED, KNOWN, CONFORMS].index),
        "complete": complete,
        "seed": seed,
        "strict": strict,
        "environment": environment,
        "ports": ports,
    }


def exit_code(report: Report) -> int:
    return {FAILS: 1, NOT_JUDGED: 2}.get(report["verdict"], 0)


def _port(records: Sequence[Record], strict: bool, complete: bool) -> dict[str, Any]:
    counts = {outcome: sum(r["outcome"] == outcome for r in records) for outcome in OUTCOMES}
    if counts["failed"] or (strict and counts["hazard"]):
        verdict = FAILS
    elif counts["error"] or not counts["passed"] or not complete:
        verdict = NOT_JUDGED
    else:
        verdict = KNOWN if counts["known_failure"] else CONFORMS
    port = records[0]["port"]
    found = {name: value for r in records for name, value in r.get("variants", {}).items()}
    skipped = collections.Counter(r["reason"] for r in records if r["outcome"] == "skipped")
    return {
        **{key: port[key] for key in ("name", "target", "rule", "api", "arguments")},
        "verdict": verdict,
        "variants": {name: found[name] for name in port["variant_names"] if name in found},
        "counts": counts,
        "findings": [
            finding
            for outcome in _LEVELS
            for finding in _findings([r for r in records if r["outcome"] == outcome])
        ],
        "skipped": [{"reason": reason, "cases": count} for reason, count in skipped.most_common()],
        "cases": [
            {
                "id": _case_id(r),
                **{key: r.get(key) for key in ("check", "axes", "outcome", "reason")},
            }
            for r in records
        ],
    }


def _case_id(record: Record) -> str:
    return f"{record['check']}[{record['id']}]"


def _findings(records: list[Record]) -> Iterator[dict[str, Any]]:
    """One finding for each root cause. The earliest case leads, and takes along all that agree."""
    while records:
        lead = records[0]
        explained = collections.Counter(c for r in records for c in set(r.get("causes", ())))
        cause = max(lead.get("causes", ()), key=explained.__getitem__, default=None)
        # One fault raises differently in each mode, so the lead's twins speak for it too.
        twins = [r for r in records if "raised" in r and _but_mode(r) == _but_mode(lead)]
        leads = twins if "raised" in lead else [lead]
        joins = [any(_same_root(one, cause, record) for one in leads) for record in records]
        group = list(itertools.compress(records, joins))
        records = [record for record, joined in zip(records, joins) if not joined]
        yield {
            "level": _LEVELS[lead["outcome"]],
            "check": lead["check"],
            "axes": lead["axes"],
            "headline": lead["headline"],
            "detail": lead.get("raised") or lead["detail"],
            "cause": cause,
            **{key: lead.get(key) for key in _OPTIONAL},
            "reproduce": lead["reproduce"],
            "cases": [_case_id(record) for record in group],
        }


def _but_mode(record: Record) -> list[str]:
    dtype = next(i for i, word in enumerate(record["axes"]) if word in FORMATS)
    return [record["check"], *record["axes"][: dtype + 1]]


def _same_root(lead: Record, cause: str | None, other: Record) -> bool:
    if lead["outcome"] == "hazard":
        return bool(lead["check"] == other["check"])
    if lead["outcome"] == "known_failure":
        return bool(lead["reason"] == other["reason"])
    if "raised" in lead:
        return _gist(lead["raised"]) == _gist(other.get("raised", ""))
    if "mismatch" not in lead:
        return bool(lead["headline"] == other["headline"] and "mismatch" not in other)
    if cause:
        # A cause that shows only in part of a case, or beside rounding, cannot be fitted there.
        return cause in other.get("causes", ()) or _unexplained_by(lead, other)
    return "mismatch" in other and (not other["causes"] or lead["nearest"])


def _unexplained_by(lead: Record, other: Record) -> bool:
    """A wrong plain update, or a wrong answer to the same check, accounts for other mismatches."""
    return "mismatch" in other and (lead["nearest"] or lead["check"] == other["check"])


def _gist(exception: str) -> str:
    """Messages about one fault differ in shapes, names and dtypes."""
    return re.sub(r"\d+|'[^']*'|half|double|b?float", "", exception)[:60]
