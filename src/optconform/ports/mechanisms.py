"""Find a mechanism of its own in a class that is otherwise a known rule."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterator, Mapping

from optconform.contract.constructor import UnmatchedArguments

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Habit, Role
from ..analysis.comparison import Mismatch
from ..analysis.errors import BlindCase, NotModelled, NotRun, TargetError, Violation
from ..analysis.oracles import ByRule
from ..analysis.trial import Path, Recording
from .bare import BareClass
from .port import Port
from .probing import claim_of, inputs_for, probes


def follows_at_first(port: Port) -> bool:
    recording = next(probes(port, "dense"), None)
    return bool(recording and claim_of(port).variants.fits_exactly(recording, "dense"))


def late_runs(port: Port) -> Iterator[Recording]:
    """Some algorithms equal a rule until a bound, a switch or a closure's loss sets in."""
    inputs = inputs_for(port, "float32", Path.DENSE, "probe")
    setup = Setup(port.api.modes_for([Role.FASTEST])[0])
    runs = [
        (inputs.trial([(16, 8)], 10, exponents=inputs.extreme_exponents), setup),
        (inputs.trial([(8, 4)], 1100, exponents=(-34, 8), **port.defaults), setup),
    ]
    if Capability.CLOSURE in port.api.has:
        runs.append((inputs.trial(steps=10), replace(setup, habit=Habit.LOSS)))
    for run in runs:
        with contextlib.suppress(PortError, NotRun, Violation):
            yield port.record(*run)


def late_error(port: Port) -> Mismatch | None:
    for recording in late_runs(port):
        try:
            with contextlib.suppress(BlindCase):
                ByRule(claim_of(port)).require(recording)
        except Mismatch as mismatch:
            return mismatch
    return None


def error_of_own_design(bare: BareClass, port: Port) -> Mismatch | None:
    """An option may switch on a mechanism with numbers of its own, as a decay does in some LARS."""
    halved = {name: x / 2 for name, x in _untried(port).items() if isinstance(x, float) and x}
    for option in port.offer.optional if halved else ():
        on, setup = port.having([option]), Setup(port.api.usual_mode)
        trial = inputs_for(on, "float32", Path.DENSE, "probe").trial()
        with contextlib.suppress(PortError, NotRun, BlindCase, Violation):
            try:
                ByRule(claim_of(on)).require(on.record(trial, setup))
            except Mismatch as mismatch:
                other = _given(bare, port, halved)
                changed = other and other.having([option]).record(trial, setup)
                if changed and not changed.is_like(mismatch.recording):
                    return mismatch
    return None


def require_no_added_term(bare: BareClass, port: Port) -> None:
    """A class may add a term to its rule, such as a momentum, and have that on by default."""
    # One that its user gave is the likelier cause, and is named elsewhere.
    for name, default in () if port.offer.unmodelled else _untried(port).items():
        for off in _with_a_share_at_zero(default):
            plain = _given(bare, port, {name: off})
            if plain and follows_at_first(plain):
                raise NotModelled(
                    f"{bare.label} is not judged: {name}={default!r} changes its steps, and its "
                    f"rule has no such setting. Pass --arg '{name}={off}' to judge the rest."
                )


def _with_a_share_at_zero(value: object) -> Iterator[object]:
    if isinstance(value, float) and 0 < value < 1:
        yield 0.0
    elif isinstance(value, tuple):
        for i, each in enumerate(value):
            yield from ((*value[:i], off, *value[i + 1 :]) for off in _with_a_share_at_zero(each))


def _untried(port: Port) -> dict[str, Any]:
    return {name: port.builder.parameters[name].default for name in port.offer.untried}


def _given(bare: BareClass, port: Port, arguments: Mapping[str, Any]) -> Port | None:
    """The same reading of the class, with more arguments. None if it refuses them."""
    rule, constructor = port.implementation.rule, port.builder.constructor
    assert rule
    assert constructor
    with contextlib.suppress(TargetError, UnmatchedArguments):
        return bare.port(
            rule, {**constructor.fixed, **arguments}, bare.selection.suiting(rule, True)
        )
    return None
