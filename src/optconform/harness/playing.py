"""Play a scenario to a port and to a model of it, and hold the one to the other."""

from __future__ import annotations

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from optconform.reference.fields import with_values

from ..adapters.capabilities import Capability, Layout
from ..analysis.errors import Violation
from ..analysis.life import LOADS, STEPS, Action, Event, Group, Life
from ..analysis.scenarios import Scenario
from ..analysis.trial import UNLISTED, Recording
from .case import Case


class Player:
    """Holds the port's present optimizer, and the weights around each step that any has taken."""

    def __init__(
        self, case: Case, birth: Life, layouts: tuple[Layout | None, Layout | None] = (None, None)
    ) -> None:
        """The `layouts` are those of the first optimizer's weights, and of each later one's."""
        self._case, self.life, self._layouts = case, birth, layouts
        self.before: list[list[np.ndarray]] = []
        self.after: list[list[np.ndarray]] = []

    def play(self, scenario: Scenario) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self._folder = Path(folder)
            self._weights = [weight.start for weight in self.life.material.weights]
            self._start(self._layouts[0])
            for event in scenario:
                earlier, self.life = self.life, self.life.after(event)
                self._perform(event, earlier)

    def _start(self, layout: Layout | None, **options: Any) -> None:
        """A new optimizer, on new variables that hold the present weights."""
        life = self.life
        trial = life.material.starting_at(self._weights)
        groups = [Group(group.variables) for group in life.groups]
        settings = life.defaults if life.saves_settings else life.groups[0].settings
        trial = replace(trial, settings=with_values(trial.settings, **settings))
        self._training = self._case.start(trial, groups=groups, layout=layout, **options)
        self._adapter = self._training.adapter

    def _perform(self, event: Event, earlier: Life) -> None:
        action, life = event.action, self.life
        if action in STEPS:
            self.before.append(self._training.zeroed(self._weights))
            self._adapter.step(life.steps[-1].gradients)
            self._weights = self._adapter.read()
            self.after.append(self._weights)
            return
        if action is Action.SAVE or (action in LOADS and earlier.saved is None):
            self._adapter.save(self._folder)
        if action in LOADS:
            self._load(action, earlier)
        elif action in (Action.COPY, Action.PICKLE):
            self._adapter.duplicate(pickled=action is Action.PICKLE)
        elif action is Action.SET:
            for i, group in enumerate(life.groups):
                self._adapter.change(i, event.field, group.settings[event.field])
        elif action is Action.ADD_GROUP and len(life.groups) > len(earlier.groups):
            own = {n: v for n, v in life.groups[-1].settings.items() if v != life.defaults.get(n)}
            self._adapter.add_group(replace(life.groups[-1], settings=own))
        elif action is Action.OVERFLOW:
            self._adapter.overflow()
        weights, self._weights = self._weights, self._adapter.read()
        # Some checkpoints hold the weights too.
        if action not in LOADS and not all(map(np.array_equal, weights, self._weights)):
            raise Violation("a weight changed, though no step was taken")

    def _load(self, action: Action, earlier: Life) -> None:
        if action is Action.LOAD_THROUGH_CONFIG and earlier.groups == self.life.groups:
            self._start(
                self._layouts[1], through={Capability.CONFIG}, model=self._adapter.optimizer
            )
        elif action is not Action.ROLL_BACK:
            self._start(self._layouts[1])
        stepped, gradients = self.life.stepped, self.life.material.steps[0]
        self._adapter.restore(
            self._folder, [g if i in stepped else UNLISTED for i, g in enumerate(gradients)]
        )

    def assert_followed(self, life: Life) -> None:
        """Correct ports differ on how a late group starts and on β^t, so any one way will do."""
        self._case.assert_followed_in_one_way(self._readings(life))

    def _readings(self, life: Life) -> Iterator[tuple[Recording, dict[str, Any]]]:
        numbers = [step.number for step in life.steps]
        before, after = ([weights[i] for i in numbers] for weights in (self.before, self.after))
        ways = (False, True) if len(life.groups) > 1 else (False,)
        for rates_as_stepped, own_counts in itertools.product(ways, ways) if numbers else ():
            trial = life.trial(own_counts, rates_as_stepped)
            for variants in self._case.reference.open_variants if trial.changes else [{}]:
                yield Recording(trial, before, after), variants
