"""The cases of a vector file. Stored files depend on this table, so it is part of the format."""

from __future__ import annotations

from typing import NamedTuple

from optconform.analysis.trial import Path

FORMAT, VERSION = "optconform.vectors", 1


class VectorCase(NamedTuple):
    path: Path
    steps: int
    headline: str
    # A 16-bit port's trouble at the default settings is a hazard, which vectors leave out.
    needs_32_bits: bool = False


CASES = {
    "dense": VectorCase(Path.DENSE, 20, "the update does not follow the rule"),
    "free_running": VectorCase(
        Path.DENSE, 20, "the update is wrong when the weights are not reset between steps"
    ),
    "other_settings": VectorCase(Path.DENSE, 12, "a hyperparameter has the wrong effect"),
    "cancelling": VectorCase(Path.DENSE, 4, "an average of exactly zero goes wrong"),
    "extreme": VectorCase(Path.DENSE, 10, "very large or very small gradients go wrong"),
    "defaults": VectorCase(Path.DENSE, 300, "a long run at default settings drifts", True),
    "sparse": VectorCase(Path.SPARSE, 20, "the sparse update is not the rule's"),
    "repeated_indices": VectorCase(Path.REPEATS, 12, "repeated indices are not summed"),
}


def cases_for(dtype: str) -> dict[str, VectorCase]:
    narrow = dtype.endswith("16")
    return {name: case for name, case in CASES.items() if not (narrow and case.needs_32_bits)}
