"""An optimizer's whole life: saving, loading, copying, changing settings, growing."""

from __future__ import annotations

import contextlib
import functools
import zlib
from typing import Any, Iterator

import numpy as np

from optconform.harness import (
    DEPENDENCIES,
    STEP,
    Action,
    Basis,
    Capability,
    Case,
    Ending,
    Event,
    Life,
    Mode,
    Path,
    Plan,
    Port,
    Role,
    Scenario,
    all_checks,
    assert_all,
    assert_scenario,
    cached,
    check,
    events_of,
    is_possible,
    needs,
    newborn,
)


def _assert_survives_alone(case: Case, birth: Life, event: Event) -> None:
    needs(
        event.action is not Action.SET or event.field in birth.settable,
        f"changing {event.field} on a running optimizer",
    )
    refused = event.action is Action.ADD_GROUP and case.port.profile.refuses.get(Capability.GROUPS)
    needs(not refused, str(refused))
    assert_scenario(case.plan, birth, (*[STEP] * case.steps(1), event, STEP))


@cached
def _is_sound(port: Port, mode: Mode, seed: int, event: Event) -> bool:
    """Whether an event works alone.

    One that does not has its own case, and would hide other faults.
    """
    plan = Plan(
        all_checks()["event_pairs"], port, Path.DENSE, "float32", mode, None, {"first": event}, seed
    )
    with Case(plan) as case, contextlib.suppress(Ending):
        _assert_survives_alone(case, newborn(case), event)
        return not plan.obstacle
    return False


def sound_events(case: Case) -> list[Event]:
    """Return the events that mean something in the case's mode, and that work alone."""
    port, roles = case.port, case.mode.roles
    # Tracing each event alone would take long, and find little that a sequence of them does not.
    live = case.mode if Role.LIVE in roles else port.api.modes_for([Role.LIVE])[0]
    events = [x for x in events_of(port) if _is_sound(port.having(()), live, case.plan.seed, x)]
    if Role.DEFERRED in roles:
        return [x for x in events if x.action is Action.LOAD]
    if Capability.MISSING_GRADIENTS in case.mode.lacks:
        events = [x for x in events if x.action not in (Action.PARTIAL_STEP, Action.ADD_VARIABLE)]
    # Only the learning rate is promised to reach a traced step.
    return [x for x in events if Role.LIVE in roles or not x.sets_other_than_lr]


@check(
    "a pair of events goes wrong",
    paths=[Path.DENSE],
    modes=[Role.LIVE],
    first=events_of,
    basis=Basis.LAW,
    depends_on=lambda first: DEPENDENCIES.get(first.action, ()),
)
def test_event_pairs(case: Case, first: Event) -> None:
    """Any event may follow any other, before the first step and in mid-training."""
    birth, port = newborn(case), case.port
    _assert_survives_alone(case, birth, first)
    # Without a rule a class can have dozens of settings, and they would pair alike.
    events = [x for x in sound_events(case) if port.rule_name or not x.sets_other_than_lr]
    # The learning rate is changed alone, as schedulers do. All other settings change in one go.
    others = [event for event in events if event.sets_other_than_lr]
    seconds = filter(None, [*([event] for event in events if event not in others), others])
    pairs = (
        (first, *second, *[STEP] * case.steps(1), first, *second, STEP, STEP) for second in seconds
    )
    assert_all(
        functools.partial(assert_scenario, case.plan, birth, x) for x in pairs if is_possible(x)
    )


def _long_lives(port: Port) -> Iterator[dict[str, Any]]:
    """Yield no options and all that go together. The first also runs in a traced function."""
    suitable = [option for option in port.offer.optional if option.suits_any_event]
    together = list({option.rivalry or option: option for option in suitable}.values())
    for mode in port.api.modes_for([Role.LIVE, Role.TRACED]):
        yield {"mode": mode}
        if together and Role.LIVE in mode.roles:
            yield {"mode": mode, "options": together}


@check("a sequence of events goes wrong", combinations=_long_lives, basis=Basis.LAW)
def test_event_sequences(case: Case) -> None:
    """Seeded sequences of 30 events leave the optimizer as the reference's model has it."""
    events = sound_events(case)
    # The more kinds of event there are, the more sequences it takes to mix them.
    birth, count, length = newborn(case), max(len(events) ** 2 // 32, 1), 30

    def drawn(number: int) -> Scenario:
        """About every other event is a step. RandomState's streams are the same in every NumPy."""
        seed = f"{case.plan.seed} {' '.join(case.plan.own_axes)} {number}"
        picks = np.random.RandomState(zlib.crc32(seed.encode())).randint(
            2 * len(events) or 1, size=length
        )
        return (*(events[i] if i < len(events) else STEP for i in picks), *[STEP] * case.steps(2))

    assert_all(
        functools.partial(assert_scenario, case.plan, birth, x)
        for x in map(drawn, range(count))
        if is_possible(x)
    )
