"""The suite's cases as tests in a user's own file, for pytest or for any other test runner."""

from __future__ import annotations

import functools
import os
import unittest
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, Sequence

from optconform.reference import Rule

from .adapters.trainer import listed
from .api import visiting
from .baseline import Baseline
from .errors import CANNOT_RUN, NO_RULE, NOT_JUDGED, TargetError
from .plugin import outputs
from .plugin.outputs import End, Ends, conclude
from .port.loading import load, named_apart
from .port.port import Hardware, Port, summary_of
from .port.registry import label_of
from .port.selection import Selection
from .report import basis, indented
from .results import CaseResult, LeftOut
from .runner.plan import Plan
from .suite import Run
from .verdicts import ESSENTIAL, PortVerdict


def _raising(kind: type[Exception]) -> End:
    def end(message: str) -> None:
        raise kind(message)

    return end


# Every test runner knows these two exceptions.
_UNITTEST = Ends(_raising(unittest.SkipTest), _raising(unittest.SkipTest), _raising(AssertionError))


@dataclass(frozen=True, repr=False)
class Case:
    """One case of the suite, as a test."""

    name: str
    judge: Callable[[Ends], None]
    ends: Ends = _UNITTEST
    # The result for pytest's closing summary, once there is one.
    packed: list[str] = field(default_factory=list)

    def run(self) -> None:
        """Return if the case passes. Otherwise fail or skip the test that called this."""
        __tracebackhide__ = True
        self.judge(self.ends)

    def __repr__(self) -> str:
        return self.name


def _command(plan: Plan) -> str:
    return f"pytest -k '{plan.check.name}-{plan.id}'"


def _case(plan: Plan, run: Run, terms: outputs.Terms) -> Case:
    packed: list[str] = []

    def judge(ends: Ends) -> None:
        __tracebackhide__ = True
        with visiting():
            result = run.judge(plan)
        packed[:] = [outputs.packed((terms, result))]
        conclude(result, terms.strict, f"seed {terms.seed}", ends)

    return Case(f"{plan.check.name}-{plan.id}", judge, packed=packed)


def _unjudged(name: str, why: str, fails: bool) -> Case:
    """Return a test for an optimizer that cannot be judged, which leaves the others to run."""
    return Case(
        f"not_judged-{name}", lambda ends: (ends.fail if fails else ends.skip)(indented(why))
    )


def _evidence(port: Port, run: Run) -> Case:
    """Return a test that fails unless a verdict is earned, since skips alone fail nothing."""

    @visiting()
    def judge(ends: Ends) -> None:
        results: list[CaseResult] = []
        for plan in (x for x in run.plans if x.subject is port):
            # One case is enough for an option.
            shown = {need for x in results if not x.skip for need in x.evidence_for} - {ESSENTIAL}
            if set(plan.evidence_for) - shown or plan.check.name == "packed_formula":
                results.append(run.judge(plan))
        missing = PortVerdict(results, strict=False, finished=True).missing
        if missing:
            ends.fail(indented(f"{port.name} is not judged: {missing}"))

    return Case(f"earns_a_verdict-{port.name}", judge)


def cases(
    optimizers: Any,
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
    checks: Sequence[Callable[..., Any]] = (),
    baseline: str | os.PathLike[str] | None = None,
) -> list[Case]:
    """Return the cases of these optimizers, each with a `name` and a method `run()`.

    That raises `AssertionError` for a fault, and `unittest.SkipTest` where it verifies nothing. The
    optimizers and the options are as for `check`.
    """
    given = rule, arguments or {}, variants or {}, unsupported or {}
    selection = Selection(
        *given,
        against=against,
        hardware=Hardware(device, ranks),
        against_arguments=against_arguments or {},
        aliases=aliases or {},
        checks=listed(checks),
    )
    earlier = Baseline(baseline, listed(optimizers), seed) if baseline else None
    ports, left_out = [], []
    with visiting():
        for optimizer in listed(optimizers):
            try:
                found, others = load([optimizer], selection)
                ports += found
                left_out += others
                if not found:
                    raise TargetError(f"no member of {optimizer} can be judged")
            except TargetError as error:
                left_out.append(LeftOut(label_of(optimizer), NOT_JUDGED, str(error)))
        ports = named_apart(ports)
        run = Run(ports, _command, seed, quick=quick, with_lines=True, baseline=earlier)
    if not (run.plans or left_out):
        raise TargetError("no optimizer was given")
    summaries = list(map(summary_of, ports))
    # A ruined Adam keeps the laws, and must not pass for that.
    unjudged = {x.name: f"{x.name} {basis(x)}" for x in summaries if x.lacks_formula}
    # A pattern may match a class that cannot be run, or that follows another rule.
    excused = {x.name: f"{x.name}: {x.result}: {x.reason}" for x in left_out}
    unjudged.update(
        {x.name: excused[x.name] for x in left_out if x.result not in (NO_RULE, CANNOT_RUN)}
    )
    if earlier:
        excused.update(unjudged)
        unjudged = {x.name: f"{x.name}: {x.text}" for x in earlier.losses(summaries, left_out)}
    tests = [
        _unjudged(name, why, name in unjudged) for name, why in {**excused, **unjudged}.items()
    ]
    terms = outputs.Terms(
        (*left_out, *run.rows),
        len(run.plans),
        seed,
        strict,
        quick,
        os.path.abspath(baseline) if baseline else "",
    )
    return [*tests, *(_case(x, run, terms) for x in run.plans), *(_evidence(x, run) for x in ports)]


@functools.wraps(cases, assigned=())
def parametrize_with_checks(*optimizers: Any, **options: Any) -> Any:
    """Give a pytest test the argument `case`, once for each of `cases(...)`. Call `case.run()`."""
    import pytest

    found = [replace(x, ends=outputs.in_pytest()) for x in cases(*optimizers, **options)]
    return pytest.mark.parametrize("case", found, ids=repr)
