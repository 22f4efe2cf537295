"""The cases of some ports under one set of options. Every way to run the suite makes one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Sequence

from ..analysis.errors import SkipKind
from ..analysis.results import CaseResult, Problem
from ..ports.port import Port
from .declaration import Check, all_checks
from .expansion import plans_of, require_known_words
from .judge import judge
from .plan import Plan


class Run:
    """`how_to_repeat` tells its user how to run one case again."""

    def __init__(
        self,
        ports: Sequence[Port],
        how_to_repeat: Callable[[Plan], str],
        seed: int = 0,
        require_gpu: bool = False,
        with_script: bool = False,
    ) -> None:
        self._ports, self._how_to_repeat, self._seed = ports, how_to_repeat, seed
        self._require_gpu, self._with_script = require_gpu, with_script
        self._orders: dict[Plan, tuple[Any, ...]] = {}
        self._plans: dict[Check, list[Plan]] = {}
        for port in ports:
            require_known_words(port)
        every = (plan for check in all_checks() for plan in self.plans_of(check))
        self.plans = sorted(every, key=self._orders.__getitem__)

    def plans_of(self, check: Check) -> list[Plan]:
        if check not in self._plans:
            orders = {
                plan: (i, *check.order, position)
                for i, port in enumerate(self._ports)
                for position, plan in enumerate(plans_of(check, port, self._seed))
            }
            self._orders.update(orders)
            self._plans[check] = list(orders)
        return self._plans[check]

    def unfinished(self, plan: Plan) -> CaseResult:
        return self._placed(plan, plan.unfinished())

    def judge(self, plan: Plan) -> CaseResult:
        result = judge(plan, self._with_script)
        if self._require_gpu and result.skip is SkipKind.NO_HARDWARE:
            result = result.ended(Problem("a GPU is required", str(result.reason)))
        return self._placed(plan, result)

    def _placed(self, plan: Plan, result: CaseResult) -> CaseResult:
        return replace(result, order=self._orders[plan], reproduce=self._how_to_repeat(plan))
