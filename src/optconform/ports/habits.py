"""Find out how a port without a rule wants to be run, by running it."""

from __future__ import annotations

import contextlib
import itertools
import sys
from typing import Any, Sequence

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Role
from ..analysis.errors import CannotRun, NoDevice, NotRun, Violation
from ..analysis.inputs import TWO_SHAPES, Inputs
from ..analysis.life import Group
from ..analysis.trial import Path, Trial
from .blame import ADVICE, one_line
from .port import Port

Shape = Sequence[int]

# By their number of axes.
_SHAPES = [(), (7,), (8, 4), (4, 3, 5), (6, 4, 3, 3), (2, 3, 2, 2, 3), (2, 2, 3, 2, 2, 2)]
_FIRST_LISTS = [TWO_SHAPES, *([_SHAPES[rank]] for rank in (2, 1, 4))]
_LONGEST_WAIT = 256
# A step of a usual optimizer makes about a tenth as many calls of native functions.
_MOST_CALLS = 1500
# For a port whose step on a large weight would take many seconds.
_FEW_ELEMENTS = 256
_RATES = [need for need in Capability if need.name.startswith("RATE_")]


def learn_habits(port: Port) -> None:
    """What it needs with a step, which weights it takes, and when it starts to move."""
    shapes = find_habit(port)
    others = [shape for shape in _SHAPES if shape not in shapes]
    refused = [len(shape) for shape in others if _error(port, [*shapes, shape])]
    _narrow(port, refused_ranks=tuple(refused))
    _narrow(port, quiet_steps=_quiet_steps(port, shapes))
    port.iterates = _calls_in_a_step(port, shapes) > _MOST_CALLS
    if port.iterates or _has_square_state(port, shapes):
        _narrow(port, largest=_FEW_ELEMENTS)
    if not port.is_seeded:
        with contextlib.suppress(PortError):
            first, second = (port.record(_trial(port, shapes, 4), _usual(port)) for _ in range(2))
            port.is_seeded = not first.is_like(second, exactly=True)
    if "learning_rate" in port.not_offered:
        port.refuses.update(dict.fromkeys([*_RATES, Capability.MULTIPLIERS], "learning_rate"))
    halves = [Group(tuple(range(k, 2 * len(shapes), 2))) for k in (0, 1)]
    error = Capability.GROUPS in port.api.has and _error(
        port, [x for x in shapes for _ in halves], groups=halves
    )
    if error:
        why = f"groups ({one_line(error.error)})" if isinstance(error, PortError) else "groups"
        port.refuses.update(dict.fromkeys([Capability.GROUPS, Capability.MULTIPLIERS], why))


def find_habit(port: Port) -> list[Shape]:
    """Set `port.habit` to the first with which it takes a step. Returns shapes that it takes."""
    errors = []
    for port.habit in [None, *port.api.habits]:  # noqa: B020
        for shapes in _FIRST_LISTS:
            errors.append(_error(port, shapes))
            if not errors[-1]:
                return list(shapes)
    first = errors[0]
    if not isinstance(first, PortError):
        raise CannotRun(f"{port.label} cannot be run: {first}. {ADVICE}.")
    kind = NoDevice if port.hardware.wanted_by(first) else CannotRun
    raise kind(f"{port.label} cannot be run: {port.hardware.refusal(first)}.")


def require_moving(port: Port) -> None:
    if port.settings.quiet_steps == _LONGEST_WAIT:
        why = f"no weight moves to a finite value in {_LONGEST_WAIT} steps"
        raise CannotRun(f"{port.label} cannot be run: {why}. {ADVICE}.")


def _quiet_steps(port: Port, shapes: Sequence[Shape]) -> int:
    # The checks report whatever it raises.
    with contextlib.suppress(PortError):
        for steps in (4, _LONGEST_WAIT):
            with port.start(_trial(port, shapes, steps), _usual(port)) as training:
                for step in range(steps):
                    if training.advance().recording.has_moved:
                        return step
        return _LONGEST_WAIT
    return 0


def _has_square_state(port: Port, shapes: Sequence[Shape]) -> bool:
    """Some keep a matrix with a row and a column for each element."""
    trial = _trial(port, [(24, 24), *shapes], 1)
    with contextlib.suppress(PortError), port.start(trial, _usual(port)) as training:
        return sum(x.size for x in training.advance().adapter.state()) >= 24**4
    return False


def _calls_in_a_step(port: Port, shapes: Sequence[Shape]) -> float:
    """Unlike its time, this is the same on every machine. A traced step is always light."""
    calls, steps, profiler = itertools.count(), 3, sys.getprofile()
    if Role.UNTRACED not in port.api.modes_for([Role.FASTEST])[0].roles or profiler:
        return 0
    trial = _trial(port, shapes, 1 + steps)
    with contextlib.suppress(PortError), port.start(trial, _usual(port)) as training:
        training.advance()
        sys.setprofile(lambda _, event, __: event == "c_call" and next(calls))
        try:
            training.finish()
        finally:
            sys.setprofile(None)
    return next(calls) / steps


def _narrow(port: Port, **limits: Any) -> None:
    kind = type(port.settings)
    port.settings = type(kind.__name__, (kind,), limits)(**vars(port.settings))


def _usual(port: Port, **options: Any) -> Setup:
    return Setup(port.api.usual_mode, **options)


def _trial(port: Port, shapes: Sequence[Any], steps: int) -> Trial:
    return Inputs(port.settings, "float32", Path.DENSE, "habits").trial(shapes, steps)


def _error(port: Port, shapes: Sequence[Shape], **options: Any) -> Exception | None:
    """Only an error of the constructor or of the first step is a refusal."""
    try:
        port.record(_trial(port, shapes, 1), _usual(port, **options))
    except (PortError, NotRun, Violation) as error:
        return error
    return None
