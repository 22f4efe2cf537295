"""An optimizer's whole life: saving, loading, copying, changing settings, growing."""

from __future__ import annotations

from optconform.harness import (
    Basis,
    Case,
    Event,
    Path,
    Role,
    check,
    life,
)


@check(
    "a pair of events goes wrong",
    paths=[Path.DENSE],
    modes=[Role.LIVE],
    first=life.events_of,
    basis=Basis.LAW,
)
def test_event_pairs(case: Case, first: Event) -> None:
    """Any event may follow any other, before the first step and in mid-training."""
    life.assert_pairs(case, first)


@check("a sequence of events goes wrong", combinations=life.long_lives, basis=Basis.LAW)
def test_event_sequences(case: Case) -> None:
    """Seeded sequences of 30 events leave the optimizer as the reference's model has it."""
    life.assert_drawn(case, length=30)
