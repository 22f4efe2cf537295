"""Carry a result from a worker to the controller, on pytest's report of the case."""

from __future__ import annotations

import base64
import pickle
from typing import Any

from ..analysis.results import CaseResult


def packed(value: Any) -> str:
    """As text, which xdist and every plugin that logs reports can send."""
    return base64.b64encode(pickle.dumps(value, protocol=4)).decode()


def unpacked(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))


def attach(result: CaseResult, report: Any) -> None:
    report.optconform = packed(result)


def is_attached(report: Any) -> bool:
    return hasattr(report, "optconform")


def attached(report: Any) -> CaseResult | None:
    return unpacked(report.optconform) if is_attached(report) else None
