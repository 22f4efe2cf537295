"""Run a sequence of events, and compare the steps with those of an uninterrupted run."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace
from typing import Any, Iterable, Optional, Tuple, cast

import numpy as np

from optconform.reference.fields import with_values
from optconform.reference.precision import FORMATS

from ..adapters.base import Setup
from ..adapters.capabilities import Capability, Layout, Mode
from ..errors import Failure, PortError, assert_all, failure_of, has_no_fault, needs, require
from ..events import COPIES, LOADS, STEP, STEPS, Action, Event, Group, Life, Scenario
from ..hyperparameters import changeable
from ..numerics.sameness import RunsDiffer, are_equal
from ..port.port import Port, Training
from ..trial import UNLISTED, Recording, Trial, is_16_bit, is_missing
from ..unreached import unmeasured
from .case import Case
from .declaration import Basis
from .oracles import ByOther, oracles_for
from .plan import Plan

# The layouts of the first optimizer's weights, and of each later one's.
Layouts = Tuple[Optional[Layout], Optional[Layout]]
_COPY_HAZARD = (
    "a copied or unpickled optimizer raises",
    "keep every setting in the groups, or add the attributes to `__getstate__`",
)


def assert_survives(
    plan: Plan, birth: Life, scenario: Scenario, layouts: Layouts = (None, None), **options: Any
) -> None:
    """Assert that the optimizer takes the steps that the model of its life expects.

    The `options` are those of `Setup`.
    """

    def run(scenario: Scenario, **more: Any) -> None:
        with Case(plan) as case:
            Player(case, birth, layouts, **options, **more).run(scenario).assert_matches()

    try:
        run(scenario)
    except PortError as raised:
        # An error that goes away without the scenario's copies is only a hazard.
        uncopied = tuple(event for event in scenario if event.action not in COPIES)
        if uncopied != scenario:
            assert_survives(plan, birth, uncopied, layouts, **options)
            raised.labelled(*_COPY_HAZARD)
        elif _plain_one_raises_on_a_change(plan, birth, scenario):
            remedy = "make the state that any value needs, or keep the setting out of the groups"
            raised.labelled("it raises once a setting has changed, as the plain one does", remedy)
        raise
    except RunsDiffer as difference:
        has_load = any(event.action in LOADS for event in scenario)
        may_cast = has_load and Capability.LIVE_STATE in plan.port.api.has and not difference.remedy
        if may_cast and has_no_fault(lambda: run(scenario, keeps_scalars=True)):
            remedy = "keep them as Python numbers, or put them back after the load"
            difference.labelled("a load casts the state's single numbers", remedy)
        raise


@unmeasured()
def _plain_one_raises_on_a_change(plan: Plan, birth: Life, scenario: Scenario) -> bool:
    """Whether the optimizer of `--against` raises too when a scenario changes a hyperparameter.

    Only a formula asks that any but the learning rate can change on a running optimizer.
    """
    plain = plan.port.against
    if not (plain and any(event.sets_other_than_lr for event in scenario)):
        return False
    life = functools.reduce(Life.after, scenario, birth)
    record = functools.partial(_uninterrupted, birth, life, plain, plain.api.usual_mode)
    return isinstance(failure_of(lambda: record(life.trial())), PortError)


def assert_resumes(
    plan: Plan, trial: Trial, cuts: Iterable[int], layouts: Layouts = (None, None), **options: Any
) -> None:
    """Assert that a save and a load after so many steps change no step of a trial."""
    scenario = [STEP] * len(trial.steps)
    for cut in sorted(cuts, reverse=True):
        scenario.insert(cut, Event(Action.LOAD))
    birth = Life(trial, (), True, (Group(tuple(range(len(trial.weights)))),))
    assert_survives(plan, birth, tuple(scenario), layouts, **options)


def by_own_run(plan: Plan) -> Plan:
    """Return the same case, to be judged by the optimizer's uninterrupted run alone."""
    return replace(plan, check=replace(plan.check, basis=Basis.OWN_RUN))


def assert_scenario(plan: Plan, birth: Life, scenario: Scenario) -> None:
    """Do as `assert_survives`, for a scenario that is short enough for the report to shrink."""
    try:
        assert_survives(plan, birth, scenario)
    except Failure as failure:
        failure.scenario = birth, scenario
        raise


def newborn(case: Case, scenario: Scenario | None = None, **changes: Any) -> Life:
    """Return the model of an optimizer before any event, with inputs for this scenario."""
    port, has_rule = case.port, bool(case.port.rule_name)
    actions = {event.action for event in scenario} if scenario else set(port.api.actions)
    can_add = Action.ADD_VARIABLE in actions and Capability.MISSING_GRADIENTS not in case.mode.lacks
    # A function that makes groups of its own may need a vector from the start.
    shapes = [(3, 2), (3, 2), (5,), (3, 2)] if has_rule else [(8, 4), (7,), (8, 4), (7,)]
    trial = case.inputs.trial(
        shapes if can_add or Action.ADD_GROUP in actions else shapes[:2],
        len(scenario) if scenario else 40 if has_rule else case.steps(48),
        zeroed_share=0 if has_rule else 0.5,
        row_patterns=["most", "some", "all"],
        **changes,
    )
    settable = case.start(trial).adapter.settable() if Action.SET in actions else []
    settable = [name for name in settable if has_rule or name in changing_settings(port)]
    return Life(trial, tuple(settable), saves_settings=Capability.GROUPS in port.api.has)


def changing_settings(port: Port) -> list[str]:
    """Return the hyperparameters that scenarios change.

    Without a formula, one shows as well as any whether a change outlasts a load.
    """
    names = [name for name in changeable(port.settings) if name not in port.not_shared]
    return [name for name in names if port.rule_name or port.against or name == "learning_rate"]


def events_of(port: Port) -> list[Event]:
    """Return the events of the optimizer's API, whether it takes them or not."""
    # Only a formula says which settings a load must bring back.
    actions = [x for x in port.api.actions if port.rule_name or x is not Action.LOAD_INTO_OTHER]
    return [
        Event(x, name)
        for x in actions
        for name in (changing_settings(port) if x is Action.SET else [""])
    ]


class Player:
    """Makes events happen to an optimizer and to the model of its life, and records the steps."""

    def __init__(
        self, case: Case, birth: Life, layouts: Layouts = (None, None), **options: Any
    ) -> None:
        self._case, self.life, self._layouts, self._options = case, birth, layouts, options
        self._birth, self._losses = birth, cast("list[str]", [])
        # The steps of all the optimizers that take each other's place.
        self.recording = Recording(birth.inputs)
        self._weights = [weight.start for weight in birth.inputs.weights]
        self._start(layouts[0])

    def run(self, scenario: Scenario) -> Player:
        for event, following in zip(scenario, (*scenario[1:], None)):
            self._options["steps_after_load"] = following == STEP
            earlier, self.life = self.life, self.life.after(event)
            self._perform(event.action, event.field, earlier)
        return self

    def _start(self, layout: Layout | None, **options: Any) -> None:
        """Build a new optimizer, on new variables that hold the present weights."""
        life, has_rule = self.life, self._case.port.rule_name
        # Without a rule, nothing says that a load brings back all that a constructor has noted.
        is_loaded = has_rule and life is not self._birth
        groups = [Group(g.variables, {} if is_loaded else g.first_settings) for g in life.groups]
        settings = with_values(
            life.inputs.settings,
            **life.defaults if life.saves_settings else life.groups[0].settings,
        )
        trial = replace(life.inputs.starting_at(self._weights), settings=settings)
        self._training = self._case.start(
            trial, groups=groups, layout=layout, **options, **self._options
        )
        self._training.recording = self.recording

    def _perform(self, action: Action, setting: str, earlier: Life) -> None:
        life, training = self.life, self._training
        if action in STEPS:
            training.step(life.steps[-1].number, life.steps[-1].gradients, self._weights)
            self._weights = self.recording.latest
            return
        may_change = action in LOADS or (action is Action.SAVE and training.adapter.evaluates)
        unchanged = [] if may_change else training.adapter.read()
        if action is Action.SAVE or (action in LOADS and earlier.saved is None):
            self._folder = self._case.new_folder()
            with training.evaluating():
                training.do("save", self._folder)
                self._saved = training.adapter.read(), self._slots()
        if action in LOADS:
            self._load(action, earlier)
        elif action in COPIES:
            training.do("duplicate", action is Action.PICKLE)
        elif action is Action.SET:
            for i, group in enumerate(life.groups):
                training.do("change", i, setting, group.settings[setting])
        elif action is Action.ADD_GROUP and len(life.groups) > len(earlier.groups):
            own = {n: v for n, v in life.groups[-1].settings.items() if v != life.defaults.get(n)}
            training.do("add_group", replace(life.groups[-1], settings=own))
        elif action is Action.OVERFLOW:
            training.do("overflow")
        self._weights = self._training.adapter.read()
        require(
            all(map(are_equal, unchanged, self._weights)),
            "a weight changed, though no step was taken",
        )

    def _load(self, action: Action, earlier: Life) -> None:
        self._weights, saved = self._saved
        if action is Action.LOAD_THROUGH_CONFIG and earlier.groups == self.life.groups:
            self._start(
                self._layouts[1],
                through={Capability.CONFIG},
                model=self._training.adapter.optimizer,
            )
        elif action is not Action.ROLL_BACK:
            self._start(self._layouts[1])
        # A graph has slots only for the variables of its update op.
        stepped = {
            i for step in self.life.steps for i, g in enumerate(step.gradients) if not is_missing(g)
        }
        listed = [g if i in stepped else UNLISTED for i, g in enumerate(self.life.inputs.steps[0])]
        with self._training.evaluating():
            self._training.adapter.write(self._weights)
            self._training.do("restore", self._folder, listed)
            loaded, dtype = self._slots(), self._case.dtype
        for slot in saved:
            is_kept, is_rounded = (
                any(are_equal(x, y) for y in loaded) for x in (slot, FORMATS[dtype].round(slot))
            )
            if is_rounded and not is_kept:
                # The steps go on, so that a baseline can tell if a load loses more than that.
                self._losses.append(f"a load rounds a slot with {slot.size} elements to {dtype}")

    def _slots(self) -> list[np.ndarray]:
        """Read the slots of 16-bit weights, whose rounding can hide that a load lost state."""
        return [
            x
            for x in (self._training.adapter.state() if is_16_bit(self._case.dtype) else ())
            if x.size > 1
        ]

    def assert_matches(self, life: Life | None = None) -> None:
        """Assert that the steps are those of the model, or else of this other `life`."""
        life, port, mode = life or self.life, self._case.port, self._case.mode
        require(not self._losses, "".join(self._losses[:1]))
        if not life.steps:
            return
        # Correct optimizers differ on how a late group starts, so any one way will do.
        ways = itertools.product([False, True] if life.groups[1:] else [False], repeat=2)
        trial, *others = (life.trial(own_counts, as_stepped) for as_stepped, own_counts in ways)
        before, after = (
            [xs[step.number] for step in life.steps]
            for xs in (self.recording.before, self.recording.after)
        )
        recording = Recording(replace(trial, alternatives=others), before, after, self._training)
        basis = self._case.plan.check.basis
        oracles = oracles_for(port, mode, basis, is_exact=not any(self._layouts))
        # Its own run would ignore a changed setting in the same way.
        if port.against and trial.changes and basis.is_law:
            oracles.append(ByOther(port, mode, port.against))
        baseline = functools.partial(_uninterrupted, self._birth, life)
        # A law cannot pass a case in the place of the formula that it asks for.
        # A second run that only asks whether a load's cast explains a difference needs none.
        is_probe = self._options.get("keeps_scalars")
        needs_each = self._case.plan.has_formula and not (basis.is_law or is_probe)
        assert_all(
            (functools.partial(x.assert_matches, recording, baseline) for x in oracles), needs_each
        )


def _uninterrupted(birth: Life, life: Life, port: Port, mode: Mode, trial: Trial) -> Recording:
    """Record the steps that a life's state descends from, taken by one optimizer."""
    held, saves = [Group(life.groups[0].variables), *birth.groups[1:]], 0
    trial = replace(trial, changes=(), late_starts={})
    with Training(port, trial, Setup(mode, groups=list(held))) as training:
        changed = {name for step in life.steps for group in step.groups for name in group.settings}
        lacking = changed - set(training.adapter.settable() if changed else ())
        needs(not lacking, f"changing {', '.join(sorted(lacking))}")
        for step, gradients in zip(life.steps, trial.steps):
            for i, group in enumerate(step.groups):
                if i == len(held):
                    held.append(Group(group.variables, group.first_settings))
                    training.do("add_group", held[i])
                for name, value in group.settings.items():
                    if value != held[i].settings.get(name):
                        training.do("change", i, name, value)
                held[i] = group
            weights = training.recording.latest
            for _ in range(saves, step.saves) if training.adapter.evaluates else ():
                training.do("train", False)
                training.do("train", True)
                weights = training.adapter.read()
            training.step(step.number, gradients, weights)
            saves = step.saves
    return training.recording
