"""The functions that `optconform` offers to Python. They run in their caller's process."""

from __future__ import annotations

import collections
import contextlib
import logging
import os
import random
import sys
from dataclasses import replace
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from optconform.reference import Rule

from . import verdicts
from ._compare import Options, compared
from ._compare.results import Comparison, RecipeComparison
from .adapters.api import IS_GUEST
from .adapters.calls import FRAMEWORKS, quietly
from .adapters.trainer import listed
from .baseline import Baseline
from .errors import NoRule, TargetError
from .port.folders import leave_folders
from .port.identification import Identification, identification_of
from .port.loading import load, load_ports
from .port.port import Hardware
from .port.registry import name_of
from .port.selection import Selection
from .report import document, files, terminal
from .report.terminal import progress_bar
from .runner.ranks import release
from .suite import Run
from .verdicts import Finding


class Report:
    """The verdict on one optimizer or on several. It prints as `optconform check` does."""

    def __init__(self, report: verdicts.Verdicts, planned: Mapping[str, int]) -> None:
        """Wrap a run's verdicts. `planned` has each optimizer's number of cases in a whole run."""
        self._report, self._planned = report, planned
        self.verdict: str = report.verdict.value
        # True if the verdict is earned and nothing failed.
        self.conforms: bool = report.verdict.exit_code == 0
        # Each optimizer's faults come before its hazards.
        self.findings: Sequence[Finding] = [x for port in report.ports for x in port.findings]
        # Those that a baseline lacks, if one was given.
        self.new_faults: Sequence[Finding] = report.new_faults
        # How many cases were not run, by the reason.
        self.skipped: Mapping[str, int] = report.skipped

    @property
    def ports(self) -> Mapping[str, Report]:
        """A report on each optimizer, by a name such as "MyAdam/adam"."""
        whole, found = self._report, {}
        for each in whole.ports:
            name = each.port.name
            own = replace(
                whole,
                ports=[each],
                extent=replace(whole.extent, all_cases=self._planned[name], left_out=()),
                changes=whole.changes and [x for x in whole.changes if x.name == name],
                new_faults=[x for x in whole.new_faults if x.port == name],
            )
            found[name] = Report(own, self._planned)
        return found

    @property
    def variants(self) -> Mapping[str, Any]:
        """By their names. For several optimizers, one such mapping for each name in `ports`."""
        found = {port.port.name: dict(port.variants) for port in self._report.ports}
        return found.popitem()[1] if len(found) == 1 else found

    def to_dict(self) -> dict[str, Any]:
        """Return what `optconform check --json` writes."""
        return document.render(self._report)

    def __bool__(self) -> bool:
        """Whether the command would exit with 0, so that `assert optconform.check(...)` works."""
        return self._report.exit_code == 0

    def text(self, verbose: bool = False) -> str:
        """Return what `optconform check` prints, and with `verbose` what `-v` adds."""
        return terminal.render(self._report, in_full=verbose)

    def __repr__(self) -> str:
        return self.text()


def check(
    optimizer: Any,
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
    select: str = "",
    script: str | os.PathLike[str] | None = None,
    checks: Sequence[Callable[..., Any]] = (),
    baseline: str | os.PathLike[str] | None = None,
) -> Report:
    """Run the suite on a class, a factory, an `Implementation`, a target, or a list of those.

    The options are those of `optconform check`. `select` keeps the cases whose names contain each
    of its words. Raises `TargetError` if there is nothing to judge.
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
    earlier = Baseline(baseline, listed(optimizer), seed) if baseline else None
    file = os.fspath(script) if script else None
    sources = [each for each in (*listed(optimizer), rule, against) if isinstance(each, str)]
    files.reserve([files.Output(file, is_script=True)], sources)
    with visiting():
        ports, left_out = load(listed(optimizer), selection)
        run = Run(
            ports,
            lambda plan: f"check it again with select={plan.name!r}",
            seed,
            with_script=bool(file),
            quick=quick,
            with_lines=not select,
            baseline=earlier,
        )
    names = {plan: " ".join([plan.name, *plan.aliases]) for plan in run.plans}
    plans = [plan for plan in run.plans if all(word in names[plan] for word in select.split())]
    try:
        results = list(map(visiting()(run.judge), plans))
    finally:
        release()
    chosen_by = [f"select={select!r}"] if select else []
    extent = verdicts.Extent(len(run.plans), True, chosen_by, [*left_out, *run.rows], quick)
    report = verdicts.Verdicts.of(results, seed, strict, extent)
    report = earlier.applied_to(report) if earlier else report
    if file and report.script:
        files.write_whole(file, report.script)
    return Report(report, collections.Counter(plan.subject.name for plan in run.plans))


def identify(
    optimizer: Any,
    rule: str | type[Rule] | None = None,
    *,
    arguments: Mapping[str, Any] | None = None,
    device: Any = None,
) -> Identification:
    """Say which rule and variants one optimizer implements. The result's `rule` may be None."""
    selection = Selection(rule, arguments or {}, needs_rule=True, hardware=Hardware(device))
    with visiting():
        try:
            ports = load_ports([optimizer], selection)
        except NoRule as error:
            return Identification(name_of(optimizer), None, lines=[str(error)])
        if len(ports) != 1:
            raise TargetError(
                f"{name_of(optimizer)} is {len(ports)} optimizers; name one, or its rule"
            )
        return identification_of(ports[0])


def compare(
    a: Any,
    b: Any,
    *,
    arguments: Mapping[str, Any] | None = None,
    against_arguments: Mapping[str, Any] | None = None,
    aliases: Mapping[str, str] | None = None,
    steps: int | None = None,
    model: Any = None,
) -> Comparison | RecipeComparison:
    """Say whether two optimizers, or two whole recipes, take the same steps.

    Each is a class, a function, a target, or an optax or Keras object. `arguments` are `a`'s, and
    `against_arguments` are for `b` alone. `aliases` maps names of `a`'s arguments to `b`'s. `steps`
    is the planned length of the run. `model` is your own, or a function or target that makes it.
    """
    options = Options(arguments or {}, against_arguments or {}, aliases or {}, steps, model)
    with progress_bar("Comparing") as progress, visiting():
        return compared(a, b, options, progress)


@contextlib.contextmanager
def visiting() -> Iterator[None]:
    """Run the suite in its user's process, and leave that as it was."""
    with quietly(), contextlib.ExitStack() as stack:
        stack.callback(IS_GUEST.reset, IS_GUEST.set(True))
        # Frameworks log about the retracing and the odd inputs that the checks bring about.
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(leave_folders)
        for framework in FRAMEWORKS:
            if framework.module in sys.modules:
                stack.enter_context(framework.borrowed())
        yield
