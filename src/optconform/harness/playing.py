"""Play a scenario to a port, and to its twin the same life without a break."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import replace
from typing import Any, Iterator

import numpy as np

from optconform.reference.fields import with_values
from optconform.reference.precision import FORMATS

from ..adapters.capabilities import Capability, Layout
from ..analysis.errors import NotRun, SkipKind, Violation
from ..analysis.life import LOADS, STEPS, Action, Event, Group, Life
from ..analysis.scenarios import Scenario
from ..analysis.trial import UNLISTED, Recording, Trial, are_equal
from ..ports.port import Port
from ..ports.training import Training
from .case import Case


class Player:
    """Holds the port's present optimizer, and the weights around each step that any has taken."""

    def __init__(
        self,
        case: Case,
        birth: Life,
        layouts: tuple[Layout | None, Layout | None] = (None, None),
        **options: Any,
    ) -> None:
        """The `layouts` are those of the first optimizer's weights, and of each later one's."""
        self._case, self.life, self._layouts, self._options = case, birth, layouts, options
        self.before: list[list[np.ndarray]] = []
        self.after: list[list[np.ndarray]] = []
        # The size of a slot that a load has rounded to the weights' 16 bits.
        self.rounded_slot: int | None = None

    def play(self, scenario: Scenario) -> None:
        self._weights = [weight.start for weight in self.life.material.weights]
        self._start(self._layouts[0])
        for event in scenario:
            earlier, self.life = self.life, self.life.after(event)
            self._perform(event, earlier)

    def _start(self, layout: Layout | None, **options: Any) -> None:
        """A new optimizer, on new variables that hold the present weights."""
        life = self.life
        trial = life.material.starting_at(self._weights)
        # Without a rule, nothing says that a load brings back all that a constructor has noted.
        has_rule = self._case.port.rule_name
        groups = [Group(g.variables, {} if has_rule else g.first_settings) for g in life.groups]
        settings = life.defaults if life.saves_settings else life.groups[0].settings
        trial = replace(trial, settings=with_values(trial.settings, **settings))
        options.update(self._options, groups=groups, layout=layout)
        self._training = self._case.start(trial, **options)

    def _perform(self, event: Event, earlier: Life) -> None:
        action, life, training = event.action, self.life, self._training
        if action in STEPS:
            self.before.append(training.zeroed(self._weights))
            training.step(life.steps[-1].number, life.steps[-1].gradients)
            self._weights = training.adapter.read()
            self.after.append(self._weights)
            return
        may_change = action in LOADS or (action is Action.SAVE and training.adapter.evaluates)
        unchanged = [] if may_change else training.adapter.read()
        if action is Action.SAVE or (action in LOADS and earlier.saved is None):
            self._save()
        if action in LOADS:
            self._load(action, earlier)
        elif action in (Action.COPY, Action.PICKLE):
            training.do("duplicate", action is Action.PICKLE)
        elif action is Action.SET:
            for i, group in enumerate(life.groups):
                training.do("change", i, event.field, group.settings[event.field])
        elif action is Action.ADD_GROUP and len(life.groups) > len(earlier.groups):
            own = {n: v for n, v in life.groups[-1].settings.items() if v != life.defaults.get(n)}
            training.do("add_group", replace(life.groups[-1], settings=own))
        elif action is Action.OVERFLOW:
            training.do("overflow")
        self._weights = self._training.adapter.read()
        if not all(map(are_equal, unchanged, self._weights)):
            raise Violation("a weight changed, though no step was taken")

    def _save(self) -> None:
        self._folder = self._case.empty_folder()
        with evaluating(self._training):
            self._training.do("save", self._folder)
            self._saved_weights = self._training.adapter.read()
            self._saved_state = self._state()

    def _load(self, action: Action, earlier: Life) -> None:
        self._weights = self._saved_weights
        if action is Action.LOAD_THROUGH_CONFIG and earlier.groups == self.life.groups:
            model = self._training.adapter.optimizer
            self._start(self._layouts[1], through={Capability.CONFIG}, model=model)
        elif action is not Action.ROLL_BACK:
            self._start(self._layouts[1])
        stepped, gradients = self.life.stepped, self.life.material.steps[0]
        listed = [g if i in stepped else UNLISTED for i, g in enumerate(gradients)]
        with evaluating(self._training):
            self._training.adapter.write(self._weights)
            self._training.do("restore", self._folder, listed)
            loaded, rounding = self._state(), FORMATS[self._case.dtype].round
        for slot in self._saved_state:
            if not _is_among(slot, loaded) and _is_among(rounding(slot), loaded):
                self.rounded_slot = slot.size

    def _state(self) -> list[np.ndarray]:
        """In 16 bits, rounding can hide for many steps that a load has lost state."""
        state = self._training.adapter.state() if self._case.dtype.endswith("16") else []
        return [slot for slot in state if slot.size > 1]

    def recording(self, life: Life, trial: Trial) -> Recording:
        before, after = (
            [xs[step.number] for step in life.steps] for xs in (self.before, self.after)
        )
        return Recording(trial, before, after, self._training)

    def readings(self, life: Life) -> Iterator[tuple[Recording, dict[str, Any]]]:
        """Correct ports differ on how a late group starts and on β^t, so any one way will do."""
        ways = (False, True) if len(life.groups) > 1 else (False,)
        for rates_as_stepped, own_counts in itertools.product(ways, ways) if life.steps else ():
            trial = life.trial(own_counts, rates_as_stepped)
            for variants in self._case.reference.open_variants if trial.changes else [{}]:
                yield self.recording(life, trial), variants


def unbroken(case: Case, life: Life, port: Port, trial: Trial) -> Recording:
    """The steps that a life's state descends from, taken by one optimizer."""
    setup, held = case.twins.setup_of(port), [Group(life.groups[0].variables)]
    trial = replace(trial, changes=(), late_starts={})
    case.twins.require_offered(port, trial, replace(setup, groups=life.groups))
    with port.start(trial, replace(setup, groups=held[:1])) as training:
        recording, saves, weights = training.recording, 0, training.recording.next_start()
        for step, gradients in zip(life.steps, trial.steps):
            for group in step.groups[len(held) :]:
                held.append(Group(group.variables, group.first_settings))
                _require_settable(training, group.first_settings)
                training.do("add_group", held[-1])
            for i, group in enumerate(step.groups):
                for name, value in group.settings.items():
                    if value != held[i].settings.get(name):
                        _require_settable(training, [name])
                        training.do("change", i, name, value)
                held[i] = group
            for _ in range(saves, step.saves) if training.adapter.evaluates else ():
                with evaluating(training):
                    pass
                weights = training.adapter.read()
            recording.before.append(training.zeroed(weights))
            training.step(step.number, gradients)
            weights, saves = training.adapter.read(), step.saves
            recording.after.append(weights)
    return recording


@contextlib.contextmanager
def evaluating(training: Training) -> Iterator[None]:
    """An optimizer that has such a mode is saved and loaded in it."""
    has_modes = training.adapter.evaluates
    if has_modes:
        training.do("train", False)
    yield
    if has_modes:
        training.do("train", True)


def _require_settable(training: Training, names: Any) -> None:
    for name in sorted(set(names) - set(training.adapter.settable())):
        raise NotRun(SkipKind.NOT_OFFERED, f"changing {name} on {training.port.label}")


def _is_among(slot: np.ndarray, slots: list[np.ndarray]) -> bool:
    return any(are_equal(slot, other) for other in slots)
