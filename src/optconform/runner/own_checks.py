"""What a user's own check works with. `conformance/test_own.py` runs it like any other."""

from __future__ import annotations

import contextlib
import functools
import itertools
import unittest
from dataclasses import replace
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from optconform.reference.fields import hyperparameters_of

from ..adapters.base import Setup
from ..adapters.calls import calling, one_line, own_frames
from ..adapters.capabilities import Mode
from ..errors import CheckError, NotOffered, PortError, assert_all, needs
from ..inputs import TWO_SHAPES
from ..port.port import Port, Training
from ..trial import Recording, Trial, zeros_like
from .case import Case
from .declaration import Basis
from .oracles import ByOwnRun, Oracle, oracles_for

# So many gradients are drawn. A longer run takes them again.
_DRAWN = 24


class CheckRun:
    """A new optimizer with its weights, on the suite's gradients in one dtype and mode.

    Attributes:
        dtype, mode: The words for those in the case's name.
        settings: The hyperparameters that the optimizer was built with, as attributes.
    """

    def __init__(
        self, case: Case, shapes: Sequence[Sequence[int]] = TWO_SHAPES, **settings: Any
    ) -> None:
        self._case, self.dtype, self.mode = case, case.dtype, case.mode.name
        self._require_known(settings)
        self._inputs = case.inputs.trial(
            list(map(tuple, shapes)), _DRAWN, zeroed_share=0, **settings
        )
        self._training, self.settings = case.start(self._inputs), self._inputs.settings
        self._changed: dict[str, Any] = {}
        # By step, the hyperparameters that have changed by then.
        self._changes: list[Mapping[str, Any]] = []
        # The steps at which its state begins anew, each with the count of steps that it then has.
        self._resets = {0: 0}

    def _require_known(self, settings: Mapping[str, Any]) -> None:
        known = hyperparameters_of(self._case.port.settings)
        for name in sorted(set(settings) - set(known)):
            raise TypeError(f"there is no hyperparameter {name}; use {', '.join(known)}")

    @property
    def optimizer(self) -> Any:
        """The optimizer object. Call its methods through `call`."""
        return self._training.adapter.optimizer

    @property
    def variables(self) -> list[Any]:
        """The weights, as the framework's own objects."""
        return list(self._training.adapter.variables)

    @property
    def weights(self) -> list[np.ndarray]:
        """Copies of the weights, in float64."""
        return self._training.adapter.read()

    @property
    def state(self) -> Any:
        """In optax, the state that the next `update` gets. Assign to it to replace that."""
        return self._training.adapter.opt_state

    @state.setter
    def state(self, state: Any) -> None:
        self._training.do("replace_state", state)

    def step(self, count: int = 1) -> None:
        """Take some steps."""
        for _ in range(count):
            number, training = len(self._changes), self._training
            training.step(number, self._inputs.steps[number % _DRAWN], training.recording.latest)
            self._changes.append(self._changed)

    def call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Call a method of the optimizer, and return its result. What it raises is a fault.

        In a TensorFlow session, this builds the method's ops and runs them.
        """
        with calling(f"`{getattr(method, '__name__', 'the call')}`"):
            return self._training.do("call", functools.partial(method, *arguments, **keywords))

    def expect_reset(self, *, keeps_step_count: bool = False) -> None:
        """Expect the next steps to be those of a new optimizer, on the present weights.

        If it `keeps_step_count`, they are those of one that has had only zero gradients so far.
        """
        now, last = len(self._changes), max(self._resets)
        self._resets[now] = self._resets[last] + now - last if keeps_step_count else 0

    def expect_settings(self, **settings: Any) -> None:
        """Expect the next steps to use these values of some hyperparameters."""
        self._require_known(settings)
        self._changed = {**self._changed, **settings}

    def assert_matches_reference(self) -> None:
        """Assert that all steps so far follow the rule, or else the optimizer of `against`."""
        port = self._case.port
        if not (port.rule_name or port.against):
            raise ValueError(f"{port.label} has no rule; call assert_matches_plain_run() instead")
        self._assert_matches(*oracles_for(port, self._case.mode, Basis.FORMULA))

    def assert_matches_plain_run(self) -> None:
        """Assert that all steps so far are those of the same optimizer, without the calls."""
        self._assert_matches(ByOwnRun(self._case.port, self._case.mode))

    def _assert_matches(self, oracle: Oracle) -> None:
        cuts = [*self._resets, len(self._changes)]
        parts = [self._part(*span) for span in zip(cuts, cuts[1:]) if span[0] < span[1]]
        if not parts or cuts[-2] == cuts[-1] or self._changes[-1] != self._changed:
            raise ValueError("take some steps before you assert, and after what you expect")
        # The last steps are what the check is about, so the first ones cannot pass it.
        assert_all(
            (functools.partial(oracle.assert_matches, x, _plain) for x in parts), needs_each=True
        )

    def _part(self, first: int, end: int) -> Recording:
        """Return the steps from one reset to the next, as a run of their own."""
        whole, changes = self._training.recording, self._changes[first:end]
        trial = replace(
            self._inputs.starting_at(whole.before[first]),
            steps=[self._inputs.steps[number % _DRAWN] for number in range(first, end)],
            changes=[[x] * len(self._inputs.weights) for x in changes] if any(changes) else (),
            idle_steps=self._resets[first],
        )
        return Recording(trial, whole.before[first:end], whole.after[first:end], whole.source)


def _plain(port: Port, mode: Mode, trial: Trial) -> Recording:
    """Record a trial on a new optimizer, which first takes the trial's idle steps."""
    start = [weight.start for weight in trial.weights]
    with contextlib.closing(Training(port, trial, Setup(mode))) as training:
        for _ in range(trial.idle_steps):
            training.adapter.write([0 * x for x in start])
            training.do("step", list(map(zeros_like, trial.steps[0])))
        training.adapter.write(start)
        for changes, _ in itertools.zip_longest(trial.changes, trial.steps):
            for name, value in changes[0].items() if changes else ():
                needs(name in training.adapter.settable(), f"changing {name} in a plain run")
                training.do("change", 0, name, value)
            training.advance()
    return training.recording


def ending_of_own_check(name: str, error: BaseException) -> Exception:
    """Return what an exception from a user's check means: a skip, a fault, or the check's error."""
    # pytest's outcomes derive from no class that can be imported without it.
    kind, frames = type(error).__name__, own_frames(error)
    if isinstance(error, unittest.SkipTest) or kind == "Skipped":
        return NotOffered(f"{name} ({error})")
    if isinstance(error, AssertionError) or kind == "Failed":
        return PortError(name, kind, one_line(error), frames).labelled(f"the check {name} fails")
    return CheckError(f"your check {name} raised {kind}", one_line(error), "".join(frames).rstrip())
