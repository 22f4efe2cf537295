"""The closing summary of cases that ran in a user's own test file."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple, Sequence

from ..analysis.results import CaseResult
from ..analysis.verdicts import Extent, Verdicts
from . import outputs, transport


class Terms(NamedTuple):
    """Those of one use of `parametrize_with_checks`."""

    ports: tuple[str, ...]
    all_cases: int
    seed: int
    strict: bool


def summarise(terminalreporter: Any, packed: Sequence[str], finished: bool) -> None:
    results: dict[Terms, dict[str, CaseResult]] = collections.defaultdict(dict)
    for terms, result in map(transport.unpacked, packed):
        results[terms][result.name] = result
    for terms in sorted(results):
        extent = Extent(terms.all_cases, finished)
        outputs.show(
            terminalreporter, Verdicts.of(results[terms].values(), terms.seed, terms.strict, extent)
        )
