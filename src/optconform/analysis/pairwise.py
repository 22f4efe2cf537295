"""A few combinations in which every two values of any two factors meet."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Dict, Mapping, Sequence

Row = Dict[str, Any]


def pairwise(
    factors: Mapping[str, Sequence[Any]],
    allowed: Callable[[Row], bool] = lambda row: True,
    counts: Callable[[Row, str, str], bool] = lambda row, first, second: True,
) -> list[Row]:
    """Greedily, and the same everywhere. A row `counts` for a pair only if it could show its fault.

    `allowed` is asked of partial rows too, and must allow each factor's first value anywhere.
    """
    names = list(factors)

    def pairs_in(row: Row) -> set[Any]:
        return {
            (a, row[a], b, row[b])
            for a, b in itertools.combinations([name for name in names if name in row], 2)
            if counts(row, a, b)
        }

    wanted = [
        (a, x, b, y)
        for a, b in itertools.combinations(names, 2)
        for x, y in itertools.product(factors[a], factors[b])
        if allowed({a: x, b: y})
    ]
    rows = []
    while wanted:
        (a, x, b, y), uncovered = wanted[0], set(wanted)
        row = {a: x, b: y}
        for name in names:
            grown = [{**row, name: value} for value in factors[name] if name not in row]
            grown = [each for each in grown if allowed(each) and counts(each, a, b)]
            row = max(grown, key=lambda each: len(pairs_in(each) & uncovered), default=row)
        rows.append(row)
        covered = pairs_in(row) | {wanted[0]}
        wanted = [pair for pair in wanted if pair not in covered]
    return rows
