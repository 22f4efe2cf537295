"""The reference's model of an optimizer's whole life: what each event does to its future steps."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import Any, Mapping, Sequence

from optconform.reference.fields import hyperparameters_of
from optconform.reference.settings import Settings

from .trial import UNLISTED, Gradient, Trial

# The first group has two variables, and each later group one.
FIRST_VARIABLES = (0, 1)
MOST_VARIABLES = 4


class Action(enum.Enum):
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
    action: Action
    # The hyperparameter that SET changes.
    field: str = ""

    @property
    def sets_other_than_rate(self) -> bool:
        return self.field not in ("", "learning_rate")

    @property
    def words(self) -> str:
        return f"{self.action.value} {self.field.replace('learning_rate', 'rate')}".strip()

    def __str__(self) -> str:
        return f"{self.action.name.lower()}_{self.field}".strip("_")


STEP = Event(Action.STEP)


@dataclass(frozen=True)
class Group:
    """Variables, and those of their settings that differ from the rule's."""

    variables: tuple[int, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Those that it was added with.
    first_settings: Mapping[str, Any] = field(default_factory=dict)


_NO_GROUP = Group(())


@dataclass(frozen=True)
class Step:
    # Which of the steps that were played it is. A load can take some of those back.
    number: int
    groups: tuple[Group, ...]
    gradients: tuple[Gradient, ...]
    # How many saves came before it. For each, an optimizer with such modes is set to evaluate.
    saves: int


@dataclass(frozen=True)
class Life:
    """An optimizer after some events. `material` has the rule, the weights and the gradients."""

    material: Trial
    # The hyperparameters that a running optimizer holds by group, and whether a save has them.
    settable: tuple[str, ...]
    saves_settings: bool
    groups: tuple[Group, ...] = (Group(FIRST_VARIABLES),)
    # What the constructor was given, and so what a new group starts from.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The steps that its state descends from.
    steps: tuple[Step, ...] = ()
    played: int = 0
    saves: int = 0
    saved: Life | None = None

    @property
    def variables(self) -> list[int]:
        return [variable for group in self.groups for variable in group.variables]

    @property
    def stepped(self) -> set[int]:
        """The variables that have had a gradient."""
        return {
            variable
            for step in self.steps
            for variable, gradient in enumerate(step.gradients)
            if gradient is not None and gradient is not UNLISTED
        }

    def after(self, event: Event) -> Life:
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
        if (
            action in (Action.ADD_GROUP, Action.ADD_VARIABLE)
            and len(self.variables) < MOST_VARIABLES
        ):
            return self._after_adding(action)
        return self

    def _after_step(self, action: Action) -> Life:
        listed = self.variables
        missing = listed[self.played % len(listed)] if action is Action.PARTIAL_STEP else None
        gradients = tuple(
            UNLISTED if variable not in listed else None if variable == missing else gradient
            for variable, gradient in enumerate(self.material.steps[self.played])
        )
        step = Step(self.played, self.groups, gradients, self.saves)
        return replace(self, steps=(*self.steps, step), played=self.played + 1)

    def _after_load(self, action: Action) -> Life:
        saved = self.saved or self.after(Event(Action.SAVE))
        loaded = replace(saved, played=self.played, saved=None, defaults={})
        if action is Action.ROLL_BACK:
            return replace(loaded, defaults=self.defaults)
        if action is Action.LOAD_INTO_OTHER:
            return replace(loaded, defaults=self.all_changed())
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

    def all_changed(self) -> dict[str, Any]:
        return {name: other_values(self.material.settings, name)[1] for name in self.settable}

    def _changed(self, group: Group, name: str) -> Group:
        values = other_values(self.material.settings, name)
        following = values[(values.index(group.settings.get(name, values[0])) + 1) % len(values)]
        return replace(group, settings={**group.settings, name: following})

    def trial(self, own_counts: bool = False, rates_as_stepped: bool = False) -> Trial:
        """What the reference plays.

        With `own_counts`, a late group counts its steps from 1. With `rates_as_stepped`, its first
        rate is that of its first step, and not the one that it was added with.
        """
        variables = range(len(self.material.weights))
        changes = [
            [self._settings_of(step.groups, i, rates_as_stepped) for i in variables]
            for step in self.steps
        ]
        late_starts = {
            i: sum(step.gradients[i] is UNLISTED for step in self.steps) for i in variables
        }
        return replace(
            self.material,
            steps=[step.gradients for step in self.steps],
            changes=changes if any(map(any, changes)) else (),
            late_starts={i: late for i, late in late_starts.items() if late and own_counts},
        )

    def _settings_of(
        self, groups: Sequence[Group], variable: int, rates_as_stepped: bool
    ) -> Mapping[str, Any]:
        """Without groups, the optimizer's settings hold even for a variable that is yet to come."""
        unlisted = _NO_GROUP if self.saves_settings else groups[0]
        group = next((group for group in groups if variable in group.variables), unlisted)
        if not group.settings:
            return {}
        usual = self.material.settings.learning_rate
        first_rate = group.first_settings.get("learning_rate", usual)
        if rates_as_stepped and group in groups[1:]:
            stepped = (g for step in self.steps for g in step.groups if variable in g.variables)
            first_rate = next(stepped).settings.get("learning_rate", usual)
        return {**group.settings, "first_rate": first_rate}


def other_values(rule: Settings, name: str) -> list[Any]:
    """A hyperparameter's value in `rule`, then others. None is zero, which a port may refuse."""
    usual, spec = getattr(rule, name), hyperparameters_of(rule).get(name)
    if spec is None:
        return [usual, not usual]
    others = [value for value in spec.probes if value and value != usual and not callable(value)]
    return [usual, *(others or [usual / 2])]
