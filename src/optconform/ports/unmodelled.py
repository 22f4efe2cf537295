"""Tell a setting that the rule does not model from a fault of the port."""

from __future__ import annotations

from typing import Sequence

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..analysis.comparison import agrees
from ..analysis.errors import NotModelled, NotRun, TargetError, Violation
from ..analysis.inputs import TWO_SHAPES
from ..analysis.trial import Path, Recording, Trial
from .port import Port


def require_modelled(port: Port, label: str) -> None:
    """A setting that shows only later, or on other inputs, is left to the cases that meet it."""
    given = list(port.offer.unmodelled)
    if not given:
        return
    trial = port.inputs("float32", Path.DENSE, "probe").trial(TWO_SHAPES)
    played = _played(port, trial)
    if played and agrees(played, port.variants.rule_for(trial), port.precision):
        return

    def changes_the_steps(names: Sequence[str]) -> bool:
        try:
            other = _played(port.without(names), trial)
        except TargetError:
            return False
        return bool(other and not (played and played.is_like(other)))

    if changes_the_steps(given):
        names = [name for name in given if changes_the_steps([name])] or given
        cause = played and port.variants.sketch(played).cause
        hint = f"With it, {cause.text}." if cause else "Leave it out to judge the rest."
        raise NotModelled(f"{label} is not judged: {in_words(port, names)}. {hint}")


def in_words(port: Port, names: Sequence[str]) -> str:
    settings = " with ".join(f"{name}={_shown(port.offer.unmodelled[name])}" for name in names)
    return (
        f"{settings} changes its steps, and {port.implementation.rule.__name__} has no such setting"
    )


def _shown(value: object) -> str:
    """A function would show its address, which differs from process to process."""
    return "…" if callable(value) else f"{value!r:.40}"


def _played(port: Port, trial: Trial) -> Recording | None:
    try:
        return port.record(trial, Setup(port.api.usual_mode))
    except (PortError, NotRun, Violation):
        return None
