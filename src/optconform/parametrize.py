"""`optconform.parametrize_with_checks`: the suite's cases as items of a user's own test."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Callable, Mapping, Sequence

import pytest

from optconform.reference import Rule

from .adapters.trainer import listed
from .api import visiting
from .errors import CANNOT_RUN, NO_RULE, TargetError
from .plugin import outputs
from .plugin.worker import conclude
from .port.loading import load, named_apart
from .port.port import Hardware, Port, summary_of
from .port.registry import name_of
from .port.selection import Selection
from .report import basis, indented
from .results import CaseResult
from .runner.plan import Plan
from .suite import Run
from .verdicts import ESSENTIAL, PortVerdict


@dataclass(frozen=True, repr=False)
class Item:
    """One test item. Its `run()` fails or skips the test, unless the case passes."""

    name: str
    run: Callable[[], None]
    # The result for the closing summary, once there is one.
    packed: list[str]

    def __repr__(self) -> str:
        return self.name


def _case(plan: Plan, run: Run, terms: outputs.Terms) -> Item:
    packed: list[str] = []

    @visiting()
    def judge() -> None:
        __tracebackhide__ = True
        result = run.judge(plan)
        packed[:] = [outputs.packed((terms, result))]
        conclude(result, terms.strict, f"seed {terms.seed}")

    return Item(f"{plan.check.name}-{plan.id}", judge, packed)


def _unjudged(name: str, why: str, fails: bool = True) -> Item:
    """Return an item for an optimizer that cannot be judged, which leaves the others to run."""
    end = functools.partial(pytest.fail, pytrace=False) if fails else pytest.skip
    return Item(f"not_judged-{name}", lambda: end(indented(why)), [])


def _evidence(port: Port, run: Run) -> Item:
    """Return an item that fails unless a verdict is earned, since skips alone fail nothing."""

    @visiting()
    def judge() -> None:
        results: list[CaseResult] = []
        for plan in (x for x in run.plans if x.subject is port):
            # One case is enough for an option.
            shown = {need for x in results if not x.skip for need in x.evidence_for} - {ESSENTIAL}
            if set(plan.evidence_for) - shown or plan.check.name == "packed_formula":
                results.append(run.judge(plan))
        missing = PortVerdict(results, strict=False, finished=True).missing
        if missing:
            pytest.fail(indented(f"{port.name} is not judged: {missing}"), pytrace=False)

    return Item(f"earns_a_verdict-{port.name}", judge, [])


def parametrize_with_checks(
    optimizers: Sequence[Any],
    rule: str | type[Rule] | None = None,
    *,
    against: Any = None,
    against_arguments: Mapping[str, Any] | None = None,
    aliases: Mapping[str, str] | None = None,
    arguments: Mapping[str, Any] | None = None,
    variants: Mapping[str, Any] | None = None,
    unsupported: Mapping[str, str] | None = None,
    device: Any = None,
    ranks: int | None = None,
    strict: bool = False,
    seed: int = 0,
    quick: bool = False,
) -> pytest.MarkDecorator:
    """Give a test the argument `case`, once for each case of these optimizers. Call `case.run()`.

    The optimizers and the options are as for `check`.
    """
    given = rule, arguments or {}, variants or {}, unsupported or {}
    selection = Selection(
        *given,
        against=against,
        hardware=Hardware(device, ranks),
        against_arguments=against_arguments or {},
        aliases=aliases or {},
    )
    ports, items = [], []
    with visiting():
        for optimizer in listed(optimizers):
            try:
                found, left_out = load([optimizer], selection)
                # A pattern may match a class that cannot be run, or that follows another rule.
                items += [
                    _unjudged(
                        x.name,
                        f"{x.name}: {x.result}: {x.reason}",
                        x.result not in (NO_RULE, CANNOT_RUN),
                    )
                    for x in left_out or ()
                ]
                if not found:
                    raise TargetError(f"no member of {optimizer} can be judged")
                ports += found
            except TargetError as error:
                items.append(_unjudged(name_of(optimizer), str(error)))
        ports = named_apart(ports)
        # A ruined Adam keeps the laws, and must not pass for that.
        items += [
            _unjudged(x.name, f"{x.name} {basis(x)}")
            for x in map(summary_of, ports)
            if x.lacks_formula
        ]
        run = Run(
            ports,
            lambda plan: f"pytest -k '{plan.check.name}-{plan.id}'",
            seed,
            quick=quick,
            with_lines=True,
        )
    if not (run.plans or items):
        raise TargetError("parametrize_with_checks was given no optimizer")
    terms = outputs.Terms(tuple(port.name for port in ports), len(run.plans), seed, strict, quick)
    items += [
        *(_case(plan, run, terms) for plan in run.plans),
        *(_evidence(port, run) for port in ports),
    ]
    return pytest.mark.parametrize("case", items, ids=repr)
