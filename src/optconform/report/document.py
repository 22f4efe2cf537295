"""The report as JSON. report.schema.json defines each field."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from .. import __version__
from ..errors import Inconclusive
from ..verdicts import Finding, PortVerdict, Verdicts

FORMAT, VERSION = "optconform.report", 1


def render(report: Verdicts) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "suite": __version__,
        "verdict": report.verdict.value,
        "complete": report.extent.finished
        and report.cases == report.extent.all_cases
        and not report.extent.quick,
        "quick": report.extent.quick,
        "selection": {
            "cases": report.cases,
            "of": report.extent.all_cases,
            "chosen_by": report.extent.chosen_by,
            "finished": report.extent.finished,
        },
        "seed": report.seed,
        "strict": report.strict,
        "environment": report.environment,
        "ports": list(map(_port, report.ports)),
        "left_out": [
            {"name": x.name, "target": x.target, "result": x.result, "reason": x.reason}
            for x in report.left_out
        ],
        "changes": report.changes and [change._asdict() for change in report.changes],
    }


def _port(report: PortVerdict) -> dict[str, Any]:
    port, unreached = report.port, report.unreached
    return {
        "name": port.name,
        "target": port.target,
        "rule": port.rule,
        "against": port.against,
        "pairing": port.pairing,
        "formula_not_judged": port.formula and (port.formula.reason or port.formula.result),
        "api": port.api,
        "device": port.device,
        "ranks": port.ranks,
        "arguments": port.arguments,
        "untried": port.untried,
        "unmodelled": port.unmodelled,
        "unreached": unreached and [{"place": x.place, **x._asdict()} for x in unreached],
        "verdict": report.verdict.value,
        "variants": report.variants,
        "counts": {outcome.value: count for outcome, count in report.counts.items()},
        "inconclusive": report.inconclusive,
        "missing_evidence": report.missing,
        "figures": report.figures,
        "ran_packed": [case.name for case in report.cases if case.ran_packed],
        "declinable": report.declinable,
        "findings": list(map(_finding, report.findings)),
        "skipped": [{"reason": reason, "cases": count} for reason, count in report.skipped.items()],
        "cases": [
            {
                "id": case.name,
                "check": case.check,
                "axes": case.axes,
                "outcome": case.outcome.value,
                "reason": case.reason,
                "inconclusive": isinstance(case.skip, Inconclusive),
                **({"signature": case.signature._asdict()} if case.signature else {}),
            }
            for case in report.cases
        ],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    lead, problem = finding.lead, finding.problem
    return {
        "level": finding.level,
        "check": lead.check,
        "axes": lead.axes,
        "headline": problem.headline,
        "detail": problem.detail,
        "cause": finding.cause,
        "clues": problem.clues,
        "place": problem.place,
        "remedy": problem.remedy,
        "reason": lead.reason,
        "traceback": problem.traceback,
        "mismatch": problem.deviation and asdict(problem.deviation),
        "script": problem.script,
        "reproduce": lead.reproduce,
        "cases": finding.cases,
    }
