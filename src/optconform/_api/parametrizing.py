"""`optconform.parametrize_with_checks`."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import pytest

from optconform.analysis.errors import TargetError
from optconform.analysis.results import CANNOT_RUN, NO_RULE, CaseResult, LeftOut
from optconform.harness.plan import Plan
from optconform.harness.run import Run
from optconform.plugin import transport
from optconform.plugin.endings import conclude
from optconform.plugin.summary import Terms
from optconform.ports.hardware import Hardware
from optconform.ports.port import Port
from optconform.ports.refusals import refusal_of_the_cpu
from optconform.ports.selection import Selection, name_of
from optconform.ports.targets import load, name_apart
from optconform.reference import Rule
from optconform.report.text import basis, indented

from .visiting import listed, visiting


class Item:
    """One case of the suite, as a test receives it."""

    def __init__(self, plan: Plan, run: Run, terms: Terms) -> None:
        self._plan, self._run, self._terms = plan, run, terms
        self._result: CaseResult | None = None

    def run(self) -> None:
        """Fail or skip the test, unless the case passes."""
        __tracebackhide__ = True
        with visiting():
            self._result = self._run.judge(self._plan)
        conclude(self._result, self._terms.strict, f"seed {self._terms.seed}")

    def packed(self) -> str | None:
        return transport.packed((self._terms, self._result)) if self._result else None

    def __repr__(self) -> str:
        return _id_of(self._plan)


def _id_of(plan: Plan) -> str:
    return f"{plan.check.name}-{plan.id}"


class _Unjudged:
    """An optimizer that cannot be judged fails one test, and leaves the others to run.

    That test is skipped where a pattern has matched a class that cannot be run, or another rule.
    """

    def __init__(self, name: str, why: str, fails: bool = True) -> None:
        self._name, self._why, self._fails = name, indented(why), fails

    def run(self) -> None:
        if self._fails:
            pytest.fail(self._why, pytrace=False)
        pytest.skip(self._why)

    @classmethod
    def of(cls, member: LeftOut) -> _Unjudged:
        why = ": ".join(filter(None, [member.name, member.result, member.reason]))
        return cls(member.name, why, fails=member.result not in (NO_RULE, CANNOT_RUN))

    def packed(self) -> None:
        return None

    def __repr__(self) -> str:
        return f"not_judged-{self._name}"


class _Unsharded(_Unjudged):
    """It fails unless one of the port's sharded cases can run."""

    def __init__(self, port: Port, run: Run) -> None:
        super().__init__(port.name, f"{port.name} is not judged, because no sharded case ran")
        self._port, self._run = port, run

    def run(self) -> None:
        plans = (plan for plan in self._run.plans if plan.port is self._port)
        sharded = (plan for plan in plans if self._run.unfinished(plan).is_sharded)
        if all(visiting()(self._run.judge)(plan).skip for plan in sharded):
            super().run()

    def __repr__(self) -> str:
        return f"takes_shards-{self._name}"


def parametrize_with_checks(
    optimizers: Sequence[Any],
    rule: str | type[Rule] | None = None,
    *,
    against: Any = None,
    arguments: Mapping[str, Any] | None = None,
    variants: Mapping[str, Any] | None = None,
    unsupported: Mapping[str, str] | None = None,
    device: Any = None,
    ranks: int | None = None,
    strict: bool = False,
    seed: int = 0,
) -> pytest.MarkDecorator:
    """Give a test the argument `case`, once for each case of these optimizers. Call `case.run()`.

    The optimizers and the options are as for `check`.
    """
    given = rule, arguments or {}, variants or {}, unsupported or {}
    selection = Selection(*given, against=against, hardware=Hardware(device, ranks))
    ports = []
    unjudged: list[_Unjudged] = []
    with visiting():
        for optimizer in listed(optimizers):
            try:
                found, left_out = load([optimizer], selection)
                unjudged += map(_Unjudged.of, left_out or ())
                if not found:
                    raise TargetError(f"no member of {optimizer} can be judged")
                ports += found
            except TargetError as error:
                unjudged.append(_Unjudged(name_of(optimizer), str(error)))
        name_apart(ports)
        # A ruined Adam keeps the laws, and must not pass for that.
        for port in (port for port in ports if port.summary.lacks_formula):
            unjudged.append(_Unjudged(port.name, f"{port.name} {basis(port.summary)}"))
        run = Run(ports, lambda plan: f"pytest -k '{_id_of(plan)}'", seed)
        # Skipped items fail nothing, so a port whose cases cannot run needs one that does.
        unjudged += [_Unsharded(port, run) for port in ports if ranks]
        for port in filter(refusal_of_the_cpu, ports):
            unjudged.append(_Unjudged(port.name, f"{port.name}: {refusal_of_the_cpu(port)}"))
    if not run.plans and not unjudged:
        raise TargetError("parametrize_with_checks was given no optimizer")
    terms = Terms(tuple(port.name for port in ports), len(run.plans), seed, strict)
    items = [Item(plan, run, terms) for plan in run.plans]
    return pytest.mark.parametrize("case", [*unjudged, *items], ids=repr)
