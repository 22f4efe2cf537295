"""One row for each class of a library, for the terminal and for the page."""

from __future__ import annotations

from typing import NamedTuple

from ..analysis.errors import SkipKind
from ..analysis.results import FAULT
from ..analysis.verdicts import PortVerdict, Verdict, Verdicts
from .text import phrase


class Row(NamedTuple):
    name: str
    result: str
    rule: str
    details: str
    # None for a class on which no case ran.
    port: PortVerdict | None = None


def classes_in(report: Verdicts) -> list[Row]:
    rows = [Row(x.port.label, _result(x), x.port.rule or "", _details(x), x) for x in report.ports]
    rows += [Row(each.name, each.result, "", each.reason) for each in report.extent.left_out or ()]
    return sorted(rows, key=lambda row: row.name.lower())


def _result(port: PortVerdict) -> str:
    return FAULT if port.verdict is Verdict.FAILS else port.verdict.value


def _details(port: PortVerdict) -> str:
    kinds = SkipKind.NOT_MODELLED, SkipKind.OTHER_DEVICE
    reasons = [case.reason for case in port.cases if case.skip in kinds]
    if port.lacks_shards:
        reasons.append("no sharded case ran")
    if port.verdict is Verdict.NOT_JUDGED and reasons:
        return str(reasons[0])
    if port.verdict in (Verdict.FAILS, Verdict.NOT_JUDGED) and port.findings:
        return port.findings[0].problem.headline
    return port.port.formula.reason if port.port.formula else phrase("", port.variants)
