"""Which rule and variants a port implements, from a few short runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

from optconform.reference import Rule

from ..analysis.comparison import Mismatch, require_agreement
from ..analysis.errors import BlindCase, TargetError
from ..analysis.variants import Fit, kinds_in, shown_at
from ..report.text import phrase, printable
from .port import Port
from .probing import claim_of, probes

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
    _lines: Sequence[str] = ()

    @property
    def exact(self) -> bool:
        """Whether these few runs found it to follow the rule. `check` tries far more."""
        return self.rule is not None and not self.departures

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._lines))


def without_rule(name: str, why: str) -> Identification:
    return Identification(name, None, _lines=[why])


def identification_of(port: Port) -> Identification:
    if not port.rule_name:
        return without_rule(port.label, f"{port.label} claims no rule")
    claim = claim_of(port)
    fits = {kind: claim.variants.fit(kind) for kind in kinds_in(claim.rule, list(_KINDS))}
    if fits["dense"] is None:
        raise TargetError(f"{port.name} cannot take a step; `optconform check` shows why")
    departures = [
        f"{_what(claim.rule, kind)} departs: {_how(fit)}"
        for kind, fit in fits.items()
        if fit and not fit.exact
    ]
    name, variants = port.label, claim.variants.describe()
    lines = [
        f"{name}: {'nearest to ' * bool(departures)}{phrase(type(claim.rule).__name__, variants)}"
    ]
    departures = departures[:1] or _on_repeated_indices(port)
    lines += [f"  {departure}" for departure in departures]
    if fits["sparse"] is None:
        lines.append("  takes no sparse gradients")
    if port.built_as:
        lines.append(f"  built as {port.built_as}")
    return Identification(name, port.rule_name, variants, departures, lines)


def _what(rule: Rule, kind: str) -> str:
    settings = [f" at another {name}" for name in shown_at(rule, kind) or ()]
    return _KINDS[kind.split()[0]] + "".join(settings)


def _how(fit: Fit) -> str:
    if fit.cause:
        return fit.cause.text
    return f"by {fit.distance:.2%} on average"


def _on_repeated_indices(port: Port) -> list[str]:
    causes: list[str] = []
    claim = claim_of(port)
    for recording in probes(port, "repeats"):
        try:
            require_agreement(recording, claim.variants.rule_for(recording.trial), claim.precision)
        except Mismatch as mismatch:
            causes += claim.variants.causes_of(mismatch) or ["they do not act as their sum"]
        except BlindCase:
            continue
        else:
            return []
    return [f"its update departs on repeated indices: {cause}" for cause in causes[:1]]
