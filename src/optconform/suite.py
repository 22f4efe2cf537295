"""A run of the suite: the planned cases of some optimizers, each judged and explained.

Every entry point makes a `Run`, and so reaches the same verdict.
"""

from __future__ import annotations

import collections
from dataclasses import replace
from typing import Any, Callable, Sequence

from .adapters.calls import DEVICE_ERRORS, one_line, quietly
from .baseline import Baseline, are_alike, signature_of
from .errors import ABANDONED, NO_HARDWARE, NOT_RUN, Failure, Inconclusive, RankHung, Skip
from .explain import Explainer
from .port.fitting import variants_for
from .port.port import Port, summary_of
from .results import CaseResult, LeftOut, Problem
from .runner.case import attempt
from .runner.declaration import Check, all_checks
from .runner.plan import Plan, plans_of, require_known_words
from .unreached import measuring

# Each costs a whole timeout.
_MOST_HANGS = 2


class Run:
    """The cases of some ports under one set of options.

    `how_to_repeat` words a case's command. `with_lines` measures which lines each case runs, which
    makes TensorFlow's cases half as slow again.
    """

    def __init__(
        self,
        ports: Sequence[Port],
        how_to_repeat: Callable[[Plan], str] = str,
        seed: int = 0,
        require_gpu: bool = False,
        with_script: bool = False,
        quick: bool = False,
        with_lines: bool = False,
        baseline: Baseline | None = None,
    ) -> None:
        self._how_to_repeat, self._require_gpu = how_to_repeat, require_gpu
        self._explainer = Explainer(with_script)
        self._hangs: collections.Counter[str] = collections.Counter()
        for port in ports:
            require_known_words(port)
        # Most lines would go unreached in a short plan, and that would say nothing.
        self._with_lines = with_lines and not quick
        checks = [x for x in all_checks().values() if x.quick or not quick]
        plans = (x for port in ports for check in checks for x in plans_of(check, port, seed))
        self.plans = [plan for plan in plans if plan.is_quick or not quick]
        # The report's row for each optimizer, should none of its cases run.
        why = "none of its cases was selected or reached; --collect-only lists them"
        self.rows = [LeftOut(x.target, NOT_RUN, why, x.name) for x in ports]
        self._earlier = baseline.paired(self.rows) if baseline else {}
        self._positions = {plan: i for i, plan in enumerate(self.plans)}

    def plans_of(self, check: Check) -> list[Plan]:
        """Return a check's cases for all ports. It goes by name, for pytest imports anew."""
        own = all_checks()[check.name]
        return [plan for plan in self.plans if plan.check is own]

    def unfinished(self, plan: Plan) -> CaseResult:
        """Return the result of a case that has not ended yet."""
        return CaseResult(
            summary_of(plan.subject),
            plan.check.name,
            plan.id,
            plan.axes,
            plan.path,
            plan.dtype,
            plan.mode.name,
            plan.check.is_basic,
            plan.evidence_for,
            self._positions[plan],
            self._how_to_repeat(plan),
        )

    @quietly()
    def judge(self, plan: Plan) -> CaseResult:
        """Run one case. Its outcome follows from its ending alone, whatever explaining it finds."""
        port, result = plan.port, self.unfinished(plan)
        if self._hangs[port.name] >= _MOST_HANGS and port.api.on_ranks & set(plan.check.needs):
            return result.ended(Inconclusive("its ranks kept hanging", ABANDONED))
        with measuring(
            result.port.source if self._with_lines and not plan.obstacle else None
        ) as lines:
            ending, figures = attempt(plan)
        self._hangs[port.name] += isinstance(ending, RankHung)
        if self._require_gpu and isinstance(ending, Skip) and ending.label == NO_HARDWARE:
            return result.ended(Failure(str(ending)).labelled("a GPU is required"))
        known = plan.conditions.reason_in(port.implementation.known_failures)
        result = replace(
            result.ended(ending, self._explained(plan, ending), known),
            figures=figures,
            lines=lines,
            has_formula=plan.has_formula,
            is_as_stock=plan.check.name in port.api.stock_hazards
            and getattr(ending, "headline", None) == plan.check.headline,
        )
        result = self._beside_baseline(plan, replace(result, signature=signature_of(ending)))
        return result.with_variants(variants_for(port)) if port.rule_name else result

    def _beside_baseline(self, plan: Plan, result: CaseResult) -> CaseResult:
        """Note whether the baseline has this failure."""
        earlier = self._earlier.get(result.port.name)
        if earlier and not are_alike(earlier.signatures.get(result.key), result.signature):
            # A race, or a generator without a seed, fails in another way each time.
            repeats = are_alike(result.signature, signature_of(attempt(plan)[0]))
            result = result if repeats else replace(result, signature=None)
        return replace(result, is_old=bool(earlier and earlier.has(result)))

    def _explained(self, plan: Plan, ending: Any) -> Problem | None:
        """Explain a failure. If that goes wrong, the failure stands, with the error beside it."""
        try:
            if DEVICE_ERRORS:
                return None
            return self._explainer.explain(plan, ending)
        except Exception as error:
            detail = f"{ending} (it could not be explained: {one_line(error)})"
            return Problem(ending.headline or plan.check.headline, detail, remedy=ending.remedy)
