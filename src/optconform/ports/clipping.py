"""Find out how a port clips, where the name of its argument does not say."""

from __future__ import annotations

import contextlib
import re
from dataclasses import replace
from typing import Any, Callable, Mapping, NamedTuple

from optconform.contract.fixing import is_on
from optconform.contract.spelling import plain
from optconform.reference.fields import with_values
from optconform.reference.options import Option, options_for, with_options, without_options

from ..adapters.calls import PortError
from ..analysis.errors import NotRun, Violation
from ..analysis.trial import Recording
from ..analysis.variants import Variants

# The first kind of name promises that gradients are clipped. The second may mean anything.
_PROMISES = re.compile(r"maxgrad(ient)?norm|(clipgrad|grad(ient)?clip(ping)?)(norm|val|value)?")
_HINTS = re.compile(r".*clip.*|.*grad.*norm.*|maxnorm")
_OFF = (None, 0.0, 1e30)
_LIMIT = 1.25

# Plays the same steps on two variables, with these arguments for the constructor.
Record = Callable[[Mapping[str, Any]], Recording]


class Clipping(NamedTuple):
    argument: str
    # The kind of clipping that it is.
    option: Option
    # The value that switches it off, and the limit with which its user runs it, if any.
    off: Any
    usual: float | None


def clipping_of(argument: str, usual: Any, record: Record) -> Clipping | None:
    """A clipping that is in use and promised is the nearest kind, whether it fits that or not."""
    if not _HINTS.fullmatch(plain(argument)) or not (usual is None or type(usual) in (int, float)):
        return None

    def recorded(value: Any) -> Recording | None:
        with contextlib.suppress(PortError, NotRun, Violation):
            return record({argument: value})
        return None

    is_used = is_on(usual) and usual > 0
    ways = [(value, recorded(value)) for value in (_OFF if is_used else [usual])]
    working, clipped = [(value, run) for value, run in ways if run], recorded(_LIMIT)
    if not clipped or all(clipped.is_like(run) for _, run in working):
        return None
    kinds = [o for o in options_for(without_options(clipped.trial.rule)) if o.rivalry == "clipping"]
    distances = {kind: _distance(_held_to(kind, clipped)) for kind in kinds}
    nearest = min(distances, key=distances.__getitem__, default=None)
    if not nearest or (
        distances[nearest] and not (is_used and _PROMISES.fullmatch(plain(argument)))
    ):
        return None
    off = min(working, key=lambda way: _distance(way[1]))[0]
    return Clipping(argument, nearest, off, float(usual) if is_used else None)


def _held_to(kind: Option, recording: Recording) -> Recording:
    rule = with_values(with_options(recording.trial.rule, [kind]), **{kind.name: _LIMIT})
    return replace(recording, trial=replace(recording.trial, settings=rule))


def _distance(recording: Recording) -> float:
    """From the nearest variant of its rule, and 0 within the bound."""
    variants = Variants(recording.trial.rule, lambda kind: (), {})
    fit = variants.fits_exactly(recording, "dense") or variants.sketch(recording)
    return fit.distance
