"""`optconform identify`: which rule and variants a class implements."""

from __future__ import annotations

import argparse
from typing import Any

from optconform.conformance.analysis.comparison import Mismatch, require_agreement
from optconform.conformance.analysis.errors import BlindCase, TargetError
from optconform.conformance.analysis.variants import Fit, kinds_in, shown_at
from optconform.conformance.plugin.options import add_options
from optconform.conformance.ports.port import Port
from optconform.conformance.ports.targets import Selection, load_ports
from optconform.conformance.report.text import phrase, printable

from .isolation import isolated

_KINDS = {"dense": "its update", "sparse": "its sparse update", "gaps": "a missing gradient"}


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("identify", help="say which rule and variants a port implements")
    parser.add_argument("target", metavar="TARGET", help="a name, module:attr or file.py:attr")
    add_options(parser.add_argument, "", "rule", "arg", "timeout")
    parser.set_defaults(run=run, impl_timeout=120.0)


def run(options: argparse.Namespace) -> int:
    selection = Selection(options.impl_rule, options.impl_arg)
    lines, exact = isolated(_identify, options.target, selection, timeout=options.impl_timeout)
    print("\n".join(map(printable, lines)))
    return 0 if exact else 1


def _identify(target: str, selection: Selection) -> tuple[list[str], bool]:
    described = [_describe(port) for port in load_ports([target], selection)]
    return [line for lines, _ in described for line in lines], all(ok for _, ok in described)


def _describe(port: Port) -> tuple[list[str], bool]:
    variants = port.variants
    fits = {kind: variants.fit(kind) for kind in kinds_in(port.rule, list(_KINDS))}
    if fits["dense"] is None:
        raise TargetError(f"{port.name} cannot take a step; `optconform check` shows why")
    departures = [
        f"{_what(port, k)} departs: {_how(fit)}" for k, fit in fits.items() if fit and not fit.exact
    ]
    rule = phrase(type(port.rule).__name__, variants.describe(port.rule))
    lines = [f"{port.name.rpartition('/')[0]}: {'nearest to ' * bool(departures)}{rule}"]
    departures = departures[:1] or _on_repeated_indices(port)
    lines += [f"  {departure}" for departure in departures]
    if fits["sparse"] is None:
        lines.append("  takes no sparse gradients")
    if port.built_as:
        lines.append(f"  built as {port.built_as}")
    return lines, not departures


def _what(port: Port, kind: str) -> str:
    settings = [f" at another {name}" for name in shown_at(port.rule, kind) or ()]
    return _KINDS[kind.split()[0]] + "".join(settings)


def _how(fit: Fit) -> str:
    if fit.cause:
        return fit.cause.text
    return f"by {fit.distance:.2%} on average, and none of the common faults fits"


def _on_repeated_indices(port: Port) -> list[str]:
    causes: list[str] = []
    for recording in port.probes("repeats"):
        try:
            require_agreement(recording, port.variants.rule_for(recording.trial), port.precision)
        except Mismatch as mismatch:
            causes += port.variants.causes_of(mismatch) or ["they do not act as their sum"]
        except BlindCase:
            continue
        else:
            return []
    return [f"its update departs on repeated indices: {cause}" for cause in causes[:1]]
