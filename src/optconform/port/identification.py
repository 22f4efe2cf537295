"""What `optconform identify` says of an optimizer: its rule, its variants, and how it departs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

from optconform.reference import Rule

from ..errors import Inconclusive, TargetError
from ..numerics.sameness import Mismatch, assert_within_bound
from ..numerics.variants import Fit, kinds_in, shown_at
from ..report import phrase, printable
from .fitting import probes, variants_for
from .port import Port

_KINDS = {"dense": "its update", "sparse": "its sparse update", "gaps": "a missing gradient"}


@dataclass(frozen=True, repr=False)
class Identification:
    """What an optimizer implements. It prints as `optconform identify` does.

    Attributes:
        rule: The rule's name in lower case, or None if it fits none.
        variants: The variants that it has, by name.
        departures: How its steps depart from that rule, if they do.
    """

    name: str
    rule: str | None
    variants: Mapping[str, Any] = field(default_factory=dict)
    departures: Sequence[str] = ()
    lines: Sequence[str] = ()

    @property
    def exact(self) -> bool:
        """Whether these few runs found it to follow the rule. `check` tries far more."""
        return self.rule is not None and not self.departures

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.lines))


def identification_of(port: Port, in_full: bool = True) -> Identification:
    """Fit an optimizer's variants. Unless it is to be `in_full`, only name its rule."""
    if not (port.rule_name and in_full):
        return Identification(port.label, port.rule_name, lines=[f"{port.label} claims no rule"])
    fitted = variants_for(port)
    fits = {kind: fitted.fit(kind) for kind in kinds_in(fitted.rule, list(_KINDS))}
    if fits["dense"] is None:
        raise TargetError(f"{port.name} cannot take a step; `optconform check` shows why")
    departures = [
        _departure(fitted.rule, kind, fit) for kind, fit in fits.items() if fit and not fit.exact
    ]
    name, variants = port.label, fitted.describe()
    found = phrase(type(fitted.rule).__name__, variants)
    lines = [f"{name}: nearest to {found}" if departures else f"{name}: {found}"]
    departures = departures[:1] or _on_repeated_indices(port)
    lines += [f"  {departure}" for departure in departures]
    if fits["sparse"] is None:
        lines.append("  takes no sparse gradients")
    if port.built_as:
        lines.append(f"  built as {port.built_as}")
    return Identification(name, port.rule_name, variants, departures, lines)


def _on_repeated_indices(port: Port) -> list[str]:
    """Return how the update departs on repeated indices, unless it is right in some mode."""
    causes: list[str] = []
    fitted = variants_for(port)
    for recording in probes(port, "repeats"):
        try:
            assert_within_bound(recording, fitted.rule_for(recording.trial), fitted.precision)
        except Mismatch as mismatch:
            causes += fitted.causes_of(mismatch) or ["they do not act as their sum"]
        except Inconclusive:
            continue
        else:
            return []
    return [f"its update departs on repeated indices: {cause}" for cause in causes[:1]]


def _departure(rule: Rule, kind: str, fit: Fit) -> str:
    settings = "".join(f" at another {name}" for name in shown_at(rule, kind) or ())
    how = fit.cause.text if fit.cause else f"by {fit.distance:.2%} on average"
    return f"{_KINDS[kind.split()[0]]}{settings} departs: {how}"
