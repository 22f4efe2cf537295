"""`optconform.check`, `identify` and `compare`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping, Sequence

from optconform._compare.comparing import compared
from optconform._compare.results import Comparison
from optconform.analysis import verdicts
from optconform.analysis.errors import NoRule, TargetError
from optconform.analysis.results import CaseResult
from optconform.harness.case import Case
from optconform.harness.declaration import all_checks
from optconform.harness.expansion import cases_of, require_known_words
from optconform.harness.judge import judge
from optconform.ports.identification import Identification, identification_of
from optconform.ports.port import Port
from optconform.ports.targets import Selection, load, load_ports, name_of
from optconform.reference import Rule

from .results import Report
from .visiting import listed, visiting


def check(
    optimizer: Any,
    rule: str | type[Rule] | None = None,
    *,
    arguments: Mapping[str, Any] | None = None,
    variants: Mapping[str, Any] | None = None,
    unsupported: Mapping[str, str] | None = None,
    strict: bool = False,
    seed: int = 0,
    select: str = "",
) -> Report:
    """Run the suite on a class, a factory, an `Implementation`, a target, or a list of those.

    The options are those of `optconform check`. `select` keeps the cases whose names contain each
    of its words. Raises `TargetError` if there is nothing to judge, such as for want of a rule.
    """
    selection = Selection(rule, arguments or {}, variants or {}, unsupported or {})
    with visiting():
        ports, left_out = load(listed(optimizer), selection)
        cases = all_cases(ports, seed)
    results = [
        judged(case, position, "check it again with select={!r}")
        for position, case in enumerate(cases)
        if all(word in case.name for word in select.split())
    ]
    extent = verdicts.Extent(len(cases), True, [f"select={select!r}"] * bool(select), left_out)
    return Report(verdicts.Verdicts.of(results, seed, strict, extent))


def identify(
    optimizer: Any,
    rule: str | type[Rule] | None = None,
    *,
    arguments: Mapping[str, Any] | None = None,
) -> Identification:
    """Say which rule and variants one optimizer implements. The result's `rule` may be None."""
    with visiting():
        try:
            ports = load_ports([optimizer], Selection(rule, arguments or {}))
        except NoRule as error:
            return Identification(name_of(optimizer), None, _lines=[str(error)])
        if len(ports) != 1:
            raise TargetError(
                f"{name_of(optimizer)} is {len(ports)} optimizers; name one, or its rule"
            )
        return identification_of(ports[0])


def compare(a: Any, b: Any, *, arguments: Mapping[str, Any] | None = None) -> Comparison:
    """Say whether two classes, factories or targets take the same steps. `arguments` are `a`'s."""
    with visiting():
        return compared(a, b, arguments or {})


def all_cases(ports: Sequence[Port], seed: int) -> list[Case]:
    for port in ports:
        require_known_words(port)
    return [case for port in ports for each in all_checks() for case in cases_of(each, port, seed)]


def judged(case: Case, position: int, how_to_repeat: str) -> CaseResult:
    with visiting():
        return replace(judge(case), order=(position,), reproduce=how_to_repeat.format(case.name))
