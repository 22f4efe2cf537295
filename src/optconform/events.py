"""A model of an optimizer's life cycle: what each event should do to its future steps."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import Any, Mapping, Sequence, Tuple

from .hyperparameters import other_values
from .trial import UNLISTED, Gradient, Trial


class Action(enum.Enum):
    """What can happen to an optimizer during training."""

    STEP = "step"
    PARTIAL_STEP = "step without a gradient"
    SAVE = "save"
    # Each load is of the last save, or of one made on the spot if there is none.
    LOAD = "load"
    LOAD_INTO_OTHER = "load into other settings"
    LOAD_THROUGH_CONFIG = "load through its config"
    ROLL_BACK = "load into the same object"
    COPY = "copy"
    PICKLE = "pickle"
    SET = "set"
    ADD_GROUP = "add a group"
    ADD_VARIABLE = "add a variable"
    OVERFLOW = "skip a step for overflow"


STEPS = (Action.STEP, Action.PARTIAL_STEP)
LOADS = (Action.LOAD, Action.LOAD_INTO_OTHER, Action.LOAD_THROUGH_CONFIG, Action.ROLL_BACK)


@dataclass(frozen=True)
class Event:
    """One action, with the hyperparameter that it changes, if any."""

    action: Action
    # The hyperparameter that SET changes.
    field: str = ""

    @property
    def sets_other_than_lr(self) -> bool:
        return self.field not in ("", "learning_rate")

    @property
    def words(self) -> str:
        return f"{self.action.value} {self.field.replace('learning_rate', 'learning rate')}".strip()

    def __str__(self) -> str:
        return f"{self.action.name.lower()}_{self.field}".strip("_")


STEP = Event(Action.STEP)
Scenario = Tuple[Event, ...]
COPIES = (Action.COPY, Action.PICKLE)
# The plainer checks and capabilities on which an event builds.
DEPENDENCIES = {
    Action.PARTIAL_STEP: ("missing_gradients", "missing"),
    Action.ADD_VARIABLE: ("changing_variable_lists", "missing"),
    Action.ADD_GROUP: ("multipliers", "lr_multiplier", "groups", "rate_zero", "added_group"),
    Action.SET: ("changing_rate", "assigned"),
    Action.OVERFLOW: ("loss_scaling", "loss_scale"),
    **dict.fromkeys([Action.SAVE, *LOADS], ("checkpoint_resume",)),
    Action.LOAD_THROUGH_CONFIG: ("checkpoint_resume", "config_round_trip", "config"),
}


@dataclass(frozen=True)
class Group:
    """Variables, and those of their settings that differ from the rule's."""

    variables: tuple[int, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Those that it was added with.
    first_settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    """One step that an optimizer has taken, with the groups that it had then."""

    # Its place among all the steps that were taken, some of which a load may have undone.
    number: int
    groups: tuple[Group, ...]
    gradients: tuple[Gradient, ...]
    # How many saves came before it. For each, an optimizer with such modes is set to evaluate.
    saves: int


@dataclass(frozen=True)
class Life:
    """An optimizer after some events. `inputs` has the settings, weights and gradients."""

    inputs: Trial
    # The hyperparameters that a running optimizer holds by group, and whether a save has them.
    settable: tuple[str, ...]
    saves_settings: bool
    # The first group has two variables, and each later group one.
    groups: tuple[Group, ...] = (Group((0, 1)),)
    # What the constructor was given, and so what a new group starts from.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The steps that its state descends from.
    steps: tuple[Step, ...] = ()
    taken: int = 0
    saves: int = 0
    saved: Life | None = None

    @property
    def variables(self) -> list[int]:
        return [variable for group in self.groups for variable in group.variables]

    def after(self, event: Event) -> Life:
        """Return the life that one more event leads to."""
        action = event.action
        if action in STEPS:
            return self._after_step(action)
        if action is Action.SAVE:
            saved = replace(self, saved=None, saves=self.saves + 1)
            return replace(saved, saved=saved)
        if action in LOADS:
            return self._after_load(action)
        if action is Action.SET:
            changed = [self._changed(group, event.field) for group in self.groups]
            return replace(self, groups=tuple(changed))
        if action in (Action.ADD_GROUP, Action.ADD_VARIABLE) and len(self.variables) < len(
            self.inputs.weights
        ):
            return self._after_adding(action)
        return self

    def _after_step(self, action: Action) -> Life:
        listed = self.variables
        missing = listed[self.taken % len(listed)] if action is Action.PARTIAL_STEP else None
        gradients = tuple(
            UNLISTED if variable not in listed else None if variable == missing else gradient
            for variable, gradient in enumerate(self.inputs.steps[self.taken])
        )
        step = Step(self.taken, self.groups, gradients, self.saves)
        return replace(self, steps=(*self.steps, step), taken=self.taken + 1)

    def _after_load(self, action: Action) -> Life:
        saved = self.saved or self.after(Event(Action.SAVE))
        loaded = replace(saved, taken=self.taken, saved=None, defaults={})
        if action is Action.ROLL_BACK:
            return replace(loaded, defaults=self.defaults)
        if action is Action.LOAD_INTO_OTHER:
            return replace(
                loaded,
                defaults={
                    name: other_values(self.inputs.settings, name)[1] for name in self.settable
                },
            )
        return loaded

    def _after_adding(self, action: Action) -> Life:
        new = len(self.variables)
        if action is Action.ADD_VARIABLE:
            (group,) = self.groups
            return replace(self, groups=(replace(group, variables=(*group.variables, new)),))
        group = Group((new,), self.defaults)
        # One group differs in every setting, and the next in none.
        for name in self.settable if new % 2 == 0 else ():
            group = self._changed(group, name)
        group = replace(group, first_settings=group.settings)
        return replace(self, groups=(*self.groups, group))

    def _changed(self, group: Group, name: str) -> Group:
        """Return the group with one hyperparameter at its next probe value."""
        values = other_values(self.inputs.settings, name)
        following = values[(values.index(group.settings.get(name, values[0])) + 1) % len(values)]
        return replace(group, settings={**group.settings, name: following})

    def trial(self, own_counts: bool = False, rates_as_stepped: bool = False) -> Trial:
        """Return the steps that the present state descends from, as a trial for the reference.

        With `own_counts`, a late group counts its steps from 1. With `rates_as_stepped`, its
        first learning rate is that of its first step, and not the one that it was added with.
        """
        variables = range(len(self.inputs.weights))
        changes = [
            [self._settings_of(step.groups, i, rates_as_stepped) for i in variables]
            for step in self.steps
        ]
        late_starts = {
            i: sum(step.gradients[i] is UNLISTED for step in self.steps) for i in variables
        }
        return replace(
            self.inputs,
            steps=[step.gradients for step in self.steps],
            changes=changes if any(map(any, changes)) else (),
            late_starts={i: late for i, late in late_starts.items() if late and own_counts},
        )

    def _settings_of(
        self, groups: Sequence[Group], variable: int, rates_as_stepped: bool
    ) -> Mapping[str, Any]:
        """Return one variable's own settings at one step.

        In an API without groups, the optimizer's settings hold even for a variable that is yet
        to come.
        """
        unlisted = Group(()) if self.saves_settings else groups[0]
        group = next((group for group in groups if variable in group.variables), unlisted)
        if not group.settings:
            return {}
        usual = self.inputs.settings.learning_rate
        first_rate = group.first_settings.get("learning_rate", usual)
        if rates_as_stepped and group in groups[1:]:
            stepped = (g for step in self.steps for g in step.groups if variable in g.variables)
            first_rate = next(stepped).settings.get("learning_rate", usual)
        return {**group.settings, "first_rate": first_rate}


def is_possible(scenario: Scenario) -> bool:
    """Whether a scenario can happen: no object can load a save that lacks one of its groups."""
    added = saved = False
    for event in scenario:
        if event.action is Action.ROLL_BACK and added:
            return False
        if event.action is Action.SAVE or event.action in LOADS:
            saved, added = event.action is Action.SAVE, False
        added = added or (saved and event.action is Action.ADD_GROUP)
    return True
