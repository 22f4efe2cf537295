"""Tell a setting that the rule does not model from a fault of the port."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..analysis.errors import NotModelled, NotRun, TargetError, Violation
from ..analysis.inputs import TWO_SHAPES
from ..analysis.oracles import ByRule
from ..analysis.trial import Path, Recording, Trial
from .port import Port
from .probing import claim_of, inputs_for, new_port


def require_modelled(port: Port, label: str) -> None:
    """A setting that shows only later, or on other inputs, is left to the cases that meet it."""
    given = list(port.offer.unmodelled)
    if not given:
        return
    trial = inputs_for(port, "float32", Path.DENSE, "probe").trial(TWO_SHAPES)
    played = _played(port, trial)
    if played and ByRule(claim_of(port)).agrees(played):
        return

    def changes_the_steps(names: Sequence[str]) -> bool:
        try:
            other = _played(without(port, names), trial)
        except TargetError:
            return False
        return bool(other and not (played and played.is_like(other)))

    if changes_the_steps(given):
        names = [name for name in given if changes_the_steps([name])] or given
        cause = played and claim_of(port).variants.sketch(played).cause
        hint = f"With it, {cause.text}." if cause else "Leave it out to judge the rest."
        raise NotModelled(f"{label} is not judged: {in_words(port, names)}. {hint}")


def without(port: Port, arguments: Sequence[str]) -> Port:
    """The same port, had its user not given these arguments."""
    known, key = port.having(()).known, ("without", *arguments)
    if key not in known:
        assert port.builder.constructor
        other = replace(port.implementation, build=port.builder.constructor.without(arguments))
        known[key] = new_port(other, port.label, port.target)
    plain: Port = known[key]
    return plain.having(port.options)


def in_words(port: Port, names: Sequence[str]) -> str:
    settings = " with ".join(f"{name}={_shown(port.offer.unmodelled[name])}" for name in names)
    return f"{settings} changes its steps, and {type(port.settings).__name__} has no such setting"


def _shown(value: object) -> str:
    """A function would show its address, which differs from process to process."""
    return "…" if callable(value) else f"{value!r:.40}"


def _played(port: Port, trial: Trial) -> Recording | None:
    try:
        return port.record(trial, Setup(port.api.usual_mode))
    except (PortError, NotRun, Violation):
        return None
