"""Sequences of events: drawing them, shrinking one that fails, and putting it into words."""

from __future__ import annotations

import itertools
import zlib
from typing import Callable, Iterator, Sequence, Tuple

import numpy as np

from .life import LOADS, STEP, Action, Event

Scenario = Tuple[Event, ...]


def pairs_from(first: Event, events: Sequence[Event], quiet_steps: int) -> Iterator[Scenario]:
    """`first` and each event after it: before the first step, and again in mid-training.

    The rate is changed alone, as schedulers do. All other settings are changed in one go.
    """
    others = [event for event in events if event.sets_other_than_rate]
    seconds = [[event] for event in events if event not in others]
    for second in filter(None, [*seconds, others]):
        yield (first, *second, *[STEP] * (1 + quiet_steps), first, *second, STEP, STEP)


def drawn(events: Sequence[Event], seed: str, length: int, quiet_steps: int) -> Scenario:
    """About every other event is a step. RandomState's streams are the same in every NumPy."""
    random = np.random.RandomState(zlib.crc32(seed.encode()))
    picks = random.randint(2 * len(events) or 1, size=length)
    return (*(events[i] if i < len(events) else STEP for i in picks), *[STEP] * (2 + quiet_steps))


def is_possible(scenario: Scenario) -> bool:
    """An object cannot load a save from before it had one of its groups."""
    added = False
    saved = False
    for event in scenario:
        if event.action is Action.ROLL_BACK and added:
            return False
        if event.action is Action.SAVE or event.action in LOADS:
            saved, added = event.action is Action.SAVE, False
        added = added or (saved and event.action is Action.ADD_GROUP)
    return True


def shrunk(scenario: Scenario, fails: Callable[[Scenario], bool]) -> Scenario:
    """Leave out events, long stretches first, and make the rest plainer, while it still fails."""

    def simpler(events: Scenario) -> Iterator[Scenario]:
        for size in (8, 4, 2, 1):
            for start in range(len(events) - size + 1):
                yield events[:start] + events[start + size :]
        for i, event in enumerate(events):
            if event != STEP:
                yield (*events[:i], STEP, *events[i + 1 :])
            if event.action in LOADS and event.action is not Action.LOAD:
                yield (*events[:i], Event(Action.LOAD), *events[i + 1 :])

    tried = {scenario}
    while True:
        for candidate in simpler(scenario):
            if candidate not in tried and is_possible(candidate):
                tried.add(candidate)
                if fails(candidate):
                    scenario = candidate
                    break
        else:
            return scenario


def in_words(scenario: Scenario) -> str:
    """Such as "after 2 steps, load, set rate". The steps that then show the fault are left out."""
    runs = [(event, len(list(run))) for event, run in itertools.groupby(scenario)]
    runs = runs[:-1] if runs[1:] and runs[-1][0] == STEP else runs
    parts = [
        f"{count} steps" if event == STEP and count > 1 else ", ".join([event.words] * count)
        for event, count in runs
    ]
    return f"after {', '.join(parts)}"
