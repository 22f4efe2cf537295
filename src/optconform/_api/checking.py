"""`optconform.check`, `identify` and `compare`."""

from __future__ import annotations

import collections
import os
from typing import Any, Mapping

from optconform._compare.comparing import compared
from optconform._compare.recipes.results import RecipeComparison
from optconform._compare.results import Comparison
from optconform.analysis import verdicts
from optconform.analysis.errors import NoRule, TargetError
from optconform.harness.plan import Plan
from optconform.harness.run import Run
from optconform.ports.hardware import Hardware
from optconform.ports.identification import Identification, identification_of, without_rule
from optconform.ports.ranks import release
from optconform.ports.selection import Selection, name_of
from optconform.ports.targets import load, load_ports
from optconform.reference import Rule
from optconform.report import files
from optconform.report.progress import progress_bar

from .results import Report
from .visiting import listed, visiting


def check(
    optimizer: Any,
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
    select: str = "",
    script: str | os.PathLike[str] | None = None,
) -> Report:
    """Run the suite on a class, a factory, an `Implementation`, a target, or a list of those.

    The options are those of `optconform check`. `select` keeps the cases whose names contain each
    of its words. Raises `TargetError` if there is nothing to judge.
    """
    given = rule, arguments or {}, variants or {}, unsupported or {}
    selection = Selection(*given, against=against, hardware=Hardware(device, ranks))
    file = os.fspath(script) if script else None
    sources = [each for each in (*listed(optimizer), rule, against) if isinstance(each, str)]
    files.reserve([files.Output(file, is_script=True)], sources)
    with visiting():
        ports, left_out = load(listed(optimizer), selection)
        run = Run(ports, _how_to_repeat, seed, with_script=bool(file))
    plans = [plan for plan in run.plans if all(word in plan.name for word in select.split())]
    try:
        results = list(map(visiting()(run.judge), plans))
    finally:
        release()
    extent = verdicts.Extent(len(run.plans), True, [f"select={select!r}"] * bool(select), left_out)
    report = verdicts.Verdicts.of(results, seed, strict, extent)
    if file and report.script:
        files.write_whole(file, report.script)
    return Report(report, collections.Counter(plan.port.name for plan in run.plans))


def _how_to_repeat(plan: Plan) -> str:
    return f"check it again with select={plan.name!r}"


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
            return without_rule(name_of(optimizer), str(error))
        if len(ports) != 1:
            raise TargetError(
                f"{name_of(optimizer)} is {len(ports)} optimizers; name one, or its rule"
            )
        return identification_of(ports[0])


def compare(
    a: Any, b: Any, *, arguments: Mapping[str, Any] | None = None, steps: int | None = None
) -> Comparison | RecipeComparison:
    """Say whether two optimizers, or two whole recipes, take the same steps.

    Each is a class, a function, a target, or an optax or Keras object. `arguments` are `a`'s, and
    `steps` is the planned length of the run.
    """
    with progress_bar("Comparing") as progress, visiting():
        return compared(a, b, arguments or {}, steps, progress)
