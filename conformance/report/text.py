"""The pieces of text that every format shares."""

from __future__ import annotations

import re
from typing import Any, Mapping

from ..analysis.results import Outcome
from ..analysis.verdicts import PortReport

LEVELS = {
    Outcome.FAILED: "fault",
    Outcome.ERROR: "error",
    Outcome.KNOWN_FAILURE: "known",
    Outcome.HAZARD: "hazard",
}

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from a port cannot move the cursor or change colours."""
    return _CONTROLS.sub(lambda match: ascii(match.group())[1:-1], text)


def phrase(rule: str, variants: Mapping[str, Any]) -> str:
    """Such as "RAdam, epsilon hat, threshold 5, sparse hybrid"."""
    words = [f"{name.replace('_style', '')} {value}" for name, value in variants.items()]
    return ", ".join([rule, *words] if rule else words).replace("_", " ")


def tally(port: PortReport) -> tuple[int, int, int, int]:
    """How many cases passed, failed in any way, were hazards, and were skipped."""
    counts = port.counts
    failed = counts[Outcome.FAILED] + counts[Outcome.KNOWN_FAILURE] + counts[Outcome.ERROR]
    return counts[Outcome.PASSED], failed, counts[Outcome.HAZARD], counts[Outcome.SKIPPED]
