"""The cases of a vector file. Stored files depend on this table, so it is part of the format."""

from __future__ import annotations

from typing import NamedTuple

FORMAT, VERSION = "optconform.vectors", 1


class VectorCase(NamedTuple):
    path: str
    steps: int
    headline: str
    # A 16-bit port's trouble at the default settings is a hazard, which vectors leave out.
    needs_32_bits: bool = False


CASES = {
    "dense": VectorCase("dense", 20, "the update does not follow the rule"),
    "free_running": VectorCase("dense", 20, "weights that run free go astray"),
    "other_settings": VectorCase("dense", 12, "a hyperparameter has the wrong effect"),
    "cancelling": VectorCase("dense", 4, "an average of exactly zero goes wrong"),
    "extreme": VectorCase("dense", 10, "very large or very small gradients go wrong"),
    "defaults": VectorCase("dense", 300, "a long run at default settings drifts", True),
    "sparse": VectorCase("sparse", 20, "the sparse update is not the rule's"),
    "repeated_indices": VectorCase("repeats", 12, "repeated indices are not summed"),
}


def cases_for(dtype: str) -> dict[str, VectorCase]:
    narrow = dtype.endswith("16")
    return {name: case for name, case in CASES.items() if not (narrow and case.needs_32_bits)}
