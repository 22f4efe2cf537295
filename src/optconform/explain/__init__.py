"""Explain failures. This may run the optimizer again, and never changes an outcome.

Each failure is traced to the plainest case that shows it, so that one cause is one finding. A
case's special feature is blamed only if the plainer cases without it pass.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, NamedTuple, Sequence

from optconform.reference.fields import with_values

from ..adapters.base import Setup, first_learning_rate
from ..adapters.capabilities import Capability, Layout
from ..errors import Failure, PortError, RankHung, failure_of
from ..numerics.sameness import Mismatch, RunsDiffer
from ..port.fitting import variants_for
from ..port.port import Port
from ..results import Problem
from ..runner.case import Case, attempt
from ..runner.declaration import Check, all_checks
from ..runner.plan import Plan, plans_of
from ..trial import Path, Trial
from .differences import clues_to
from .script import script_for
from .shrinking import shrunk

# Every check builds on these, and each of them on those before it.
_FOUNDATIONS = (
    "equal_seeds",
    "dense_updates",
    "sparse_updates",
    "repeated_indices",
    "free_running_weights",
    "slots",
    "each_option",
)
# A plainer failure whose error is less than this share of another's does not account for that.
_LEAST_SHARE = 0.001


class _Root(NamedTuple):
    """What is kept of a fault, to compare later ones with."""

    check: str
    problem: Problem
    symptom: str
    # Whether vectors, matrices or both differ from the other optimizer's.
    kinds: frozenset[bool]


class Explainer:
    """Explains failures. It remembers each case that it has seen, so that it runs none twice."""

    def __init__(self, with_script: bool = False) -> None:
        self._with_script = with_script
        self._faults: dict[tuple[Port, str], _Root | None] = {}

    def explain(self, plan: Plan, ending: Exception | None) -> Problem | None:
        """Return what the report says of a case's ending, if that is a failure."""
        self._faults[plan.port, plan.name] = None
        if not isinstance(ending, Failure):
            return None
        problem = self._explained(plan, ending)
        problem = replace(problem, root=problem.root or " ".join([plan.check.name, *plan.axes]))
        if not ending.remedy:
            self._faults[plan.port, plan.name] = _Root(
                plan.check.name,
                problem,
                _symptom(ending),
                frozenset(map(_is_matrix, _parts(ending))),
            )
        return problem

    def _explained(self, plan: Plan, failure: Failure) -> Problem:
        if isinstance(failure, RankHung):
            # Each further try could cost a whole timeout.
            return _described(plan, failure)
        # Weights that the plain update already gets wrong must not hide a fault in the others.
        parts = ((part, _described(plan, part)) for part in _parts(failure))
        traced = [
            (part, problem, self._root(plan, part, problem, plan.depends_on))
            for part, problem in parts
        ]
        failure, problem, root = min(traced, key=lambda each: each[2] is not None)
        if not (root or failure.remedy):
            if _fails_without_staging(plan, failure):
                problem = replace(problem, headline="plain steps on these inputs go wrong")
            elif failure.scenario:
                failure, trigger, words = shrunk(plan, failure)
                problem = _described(plan, failure)
                problem = replace(problem, trigger=problem.trigger or trigger)
                root = self._root(plan, failure, problem, words)
            else:
                problem = _with_its_features(plan, failure, problem)
        if root:
            headline = problem.headline if failure.remedy else root.headline
            trigger = root.trigger or root.headline
            return replace(
                problem,
                headline=headline,
                trigger=trigger,
                causes=root.causes,
                clues=root.clues,
                script=root.script,
                is_follower=True,
                root=root.root,
            )
        if isinstance(failure, (Mismatch, RunsDiffer)) and not (failure.remedy or failure.scenario):
            is_explained = isinstance(failure, Mismatch) and bool(problem.causes)
            problem = replace(problem, clues=clues_to(failure, is_explained))
        return (
            replace(problem, script=script_for(plan, failure, problem))
            if self._with_script and not failure.remedy
            else problem
        )

    def _root(
        self, plan: Plan, failure: Failure, problem: Problem, declared: Sequence[str]
    ) -> Problem | None:
        """Return the problem of the plainest case that fails in the same way, if one does."""
        foundations = itertools.takewhile(plan.check.name.__ne__, _FOUNDATIONS)
        by_shape = [] if _rank_of(failure) in (1, 2) else ["sizes_and_ranks"]
        names = [
            name
            for name in (*foundations, *by_shape, *declared)
            if name in all_checks() and name != plan.check.name
        ]
        plainer = [x for name in names for x in _nearest_cases(all_checks()[name], plan, failure)]
        for other in (
            *(x for x in plainer if plan.check.name not in x.depends_on),
            *(() if failure.remedy else _with_one_feature_less(plan)),
        ):
            if (other.port, other.name) not in self._faults:
                self.explain(other, attempt(other)[0])
            root = self._faults[other.port, other.name]
            if root and _accounts_for(root, failure, problem, [*declared, plan.check.name]):
                return root.problem
        return None


def _described(plan: Plan, failure: Failure) -> Problem:
    port, headline = plan.port, plan.check.headline
    if not port.rule_name:
        other = port.against.label if port.against else "its own plain run"
        return Problem.of(failure, headline.replace("the rule", other))
    if failure.remedy:
        return Problem.of(failure, headline)
    return Problem.of(failure, headline, variants_for(port).causes_of)


def _parts(failure: Failure) -> list[Failure]:
    """Return a failure for each kind of weight that differs from the other optimizer's."""
    others = (
        failure.others
        if isinstance(failure, RunsDiffer) and failure.is_formula and not failure.scenario
        else ()
    )
    return [failure, *[x for x in others if _is_matrix(x) != _is_matrix(failure)][:1]]


def _rank_of(failure: Failure) -> int:
    """Return the number of axes of the weight whose steps are wrong, or 1 if there is none."""
    if not isinstance(failure, (Mismatch, RunsDiffer)):
        return 1
    return len(failure.recording.trial.weights[failure.variable].shape)


def _is_matrix(failure: Failure) -> bool:
    return isinstance(failure, RunsDiffer) and _rank_of(failure) > 1


def _symptom(failure: Failure) -> str:
    """Name the way in which a case fails: where it raises, or what its steps differ from."""
    if isinstance(failure, PortError):
        return failure.origin
    if isinstance(failure, (Mismatch, RunsDiffer)):
        return "formula" if isinstance(failure, Mismatch) or failure.is_formula else "law"
    return "other"


def _accounts_for(root: _Root, failure: Failure, problem: Problem, near: Sequence[str]) -> bool:
    """Whether a plainer fault can be the cause of this failure.

    Unless its check is one of the `near` ones, it must have the very same symptom.
    """
    symptom, is_foundation = _symptom(failure), root.check not in near
    if isinstance(failure, PortError) or root.problem.traceback is not None:
        return (
            root.symptom == symptom
            or root.problem.headline == problem.headline
            or (
                not is_foundation
                and isinstance(failure, PortError) == (root.problem.traceback is not None)
            )
        )
    # An optimizer that does not repeat itself can fail any comparison.
    if (
        is_foundation
        and root.check != "equal_seeds"
        and (root.symptom != symptom or symptom == "other" or _is_matrix(failure) not in root.kinds)
    ):
        return False
    theirs, ours = set(root.problem.causes), set(problem.causes if problem.deviation else ())
    return (
        not (theirs and ours and theirs.isdisjoint(ours))
        and root.problem.size >= _LEAST_SHARE * problem.size
    )


def _nearest_cases(check: Check, plan: Plan, failure: Failure) -> list[Plan]:
    """Return a plainer check's cases in this one's mode and dtype, or else in the usual ones."""
    port, paths = plan.subject, list(Path)
    dtype = (
        failure.recording.trial.weights[failure.variable].dtype
        if isinstance(failure, (Mismatch, RunsDiffer))
        else plan.dtype
    )
    cases = [
        x for x in plans_of(check, port, plan.seed) if paths.index(x.path) <= paths.index(plan.path)
    ]
    nearest = ("float32", "float16") if dtype == "bfloat16" else ("float32",)
    cases = [x for x in cases if x.mode.name == plan.mode.name] or [
        x for x in cases if x.is_usual_mode
    ]
    cases = [x for x in cases if x.dtype == dtype] or [x for x in cases if x.dtype in nearest]
    return [x for x in cases if set(x.port.options) <= set(plan.port.options)]


def _with_one_feature_less(plan: Plan) -> list[Plan]:
    """Return the cases that differ from a combination in that one of its factors is as usual."""
    port = plan.port
    without = (
        [x for x in port.options if x is not y]
        for y in port.options
        if y.name not in plan.check.keeps
    )
    simpler = [
        *(replace(plan, extras={**plan.extras, name: None}) for name in _features(plan)),
        replace(plan, setting=None),
        *(replace(plan, port=port.having(options)) for options in without),
        replace(plan, dtype="float32"),
        replace(plan, mode=port.api.usual_mode),
    ]
    is_possible = (x for x in simpler if not x.setting or hasattr(x.port.settings, x.setting.field))
    return [x for x in is_possible if plan.check.combinations and x.axes != plan.axes]


def _features(plan: Plan) -> dict[str, Any]:
    """Return those of a case's extras that it could do without: the ones that may be None."""
    types = plan.check.function.__annotations__
    return {name: x for name, x in plan.extras.items() if x and "None" in str(types.get(name))}


def _with_its_features(plan: Plan, failure: Failure, problem: Problem) -> Problem:
    """Name the settings, options and other features without which a case passes."""
    layouts = [x for x in plan.extras.values() if isinstance(x, Layout)]
    others = [x for x in _features(plan).values() if x not in layouts]
    features = [*filter(None, [plan.setting]), *plan.port.options, *others]
    if not (plan.check.combinations and (features or layouts)):
        trigger = problem.trigger or problem.headline
        if not (plan.setting and isinstance(failure, RunsDiffer)):
            return replace(problem, trigger=trigger)
        # With no known mistake to go by, each argument that goes wrong is a finding of its own.
        headline = f"with {plan.setting}: {problem.headline}"
        own = f"{plan.setting.field}: {trigger}" if failure.is_formula else trigger
        return replace(problem, headline=headline, trigger=own)
    words = [f"with {' and '.join(map(str, [*features, *layouts]))}"]
    words += [f"in {plan.dtype}"] if plan.dtype != "float32" else []
    words += [f"in the mode {plan.mode.name}"] if plan.mode is not plan.port.api.usual_mode else []
    # An optimizer that is wrong in one layout is wrong in most, for one reason.
    trigger = " ".join([*map(str, features), *("a layout" for _ in layouts)])
    return replace(
        problem,
        headline=f"{', '.join(words)}: {problem.headline}",
        trigger=problem.trigger or trigger,
    )


def _fails_without_staging(plan: Plan, failure: Failure) -> bool:
    """Whether the same inputs go wrong at constant settings too, with nothing around the steps."""
    if not (isinstance(failure, (Mismatch, RunsDiffer)) and _symptom(failure) == "formula"):
        return False
    trial, setup = failure.recording.trial, failure.recording.source.setup
    plain = Setup(
        setup.mode,
        place=setup.place,
        requirement=setup.requirement,
        through=setup.through & {Capability.MUTABLE_GRADIENTS, Capability.FINALIZE},
    )
    # Repeating a long trial costs more than a headline is worth.
    if (
        (setup == plain and not trial.settings.lr_multiplier)
        or trial.earlier_steps
        or len(trial.steps) > 50
        or "gaps" in trial.shows
    ):
        return False
    settings = with_values(
        trial.settings, learning_rate=first_learning_rate(trial), lr_multiplier=None
    )
    with Case(plan) as case:
        again = failure_of(
            lambda: case.assert_follows_reference(Trial(settings, trial.weights, trial.steps))
        )
    return again is not None and _symptom(again) == "formula" and not again.remedy
