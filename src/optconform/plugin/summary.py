"""The closing summary of cases that ran in a user's own test file."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple, Sequence

from ..analysis.results import CaseResult
from ..analysis.verdicts import Extent, Verdicts
from . import outputs, transport


class Run(NamedTuple):
    """One use of `parametrize_with_checks`."""

    ports: tuple[str, ...]
    all_cases: int
    seed: int
    strict: bool


def summarise(terminalreporter: Any, packed: Sequence[str]) -> None:
    results: dict[Run, dict[str, CaseResult]] = collections.defaultdict(dict)
    for run, result in map(transport.unpacked, packed):
        results[run][result.name] = result
    session = terminalreporter._session
    finished = not (session.shouldstop or session.shouldfail)
    for run in sorted(results):
        extent = Extent(run.all_cases, finished)
        outputs.show(
            terminalreporter, Verdicts.of(results[run].values(), run.seed, run.strict, extent)
        )
