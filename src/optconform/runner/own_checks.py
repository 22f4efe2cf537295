"""What a user's own check works with. `conformance/test_own.py` runs it like any other."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import unittest
from dataclasses import replace
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from optconform.reference.fields import hyperparameters_of

from ..adapters.base import Setup
from ..adapters.calls import calling, one_line, own_frames
from ..adapters.capabilities import Mode
from ..errors import CheckError, Failure, NotOffered, PortError, assert_all, needs
from ..inputs import TWO_SHAPES
from ..numerics.sameness import RunsDiffer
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
        is_unjudged: Whether something has been expected since the last assertion.
    """

    def __init__(
        self, case: Case, shapes: Sequence[Sequence[int]] = TWO_SHAPES, **settings: Any
    ) -> None:
        # Options, such as Adam's weight decay, are off unless they are asked for.
        optional = [x for x in case.port.offer.optional if x.name in settings]
        port = case.port.having([x for x in optional if settings[x.name]])
        settings = {
            n: x
            for n, x in settings.items()
            if n in vars(port.settings) or n not in map(str, optional)
        }
        case = self._case = case.enter_context(Case(replace(case.plan, port=port)))
        self.dtype, self.mode, self.is_unjudged = case.dtype, case.mode.name, False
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
        port = self._case.port
        known = [*hyperparameters_of(port.settings), *map(str, port.offer.optional)]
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
        if not hasattr(self._training.adapter, "opt_state"):
            raise AttributeError("`run.state` is for optax; elsewhere, go through `run.optimizer`")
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
        if not callable(method):
            raise TypeError("pass the method without calling it: run.call(run.optimizer.reset)")
        # Wrong arguments are the check's mistake. Some built-in functions have no signature.
        with contextlib.suppress(ValueError):
            inspect.signature(method).bind(*arguments, **keywords)
        with calling(f"`{getattr(method, '__name__', 'the call')}`"):
            return self._training.do("call", functools.partial(method, *arguments, **keywords))

    def expect_reset(self, *, keeps_step_count: bool = False) -> None:
        """Expect the next steps to be those of a new optimizer, on the present weights.

        If it `keeps_step_count`, they are those of one that has had only zero gradients so far.
        """
        now, last, self.is_unjudged = len(self._changes), max(self._resets), True
        self._resets[now] = self._resets[last] + now - last if keeps_step_count else 0

    def expect_settings(self, **settings: Any) -> None:
        """Expect the next steps to use these values of some hyperparameters."""
        self._require_known(settings)
        self._changed, self.is_unjudged = {**self._changed, **settings}, True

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
        cuts, self.is_unjudged = [*self._resets, len(self._changes)], False
        if cuts[-2] == cuts[-1] or self._changes[-1] != self._changed:
            raise ValueError("take some steps before you assert, and after what you expect")

        def assert_part(first: int, end: int) -> None:
            try:
                oracle.assert_matches(self._part(first, end), _plain)
            except Failure as failure:
                if isinstance(failure, RunsDiffer) and not failure.is_formula:
                    failure.twin_name = "in a plain run"
                if first and failure.place:
                    failure.place += f", after the reset that followed step {first}"
                raise

        # The last steps are what the check is about, so the first ones cannot pass it.
        spans = [span for span in zip(cuts, cuts[1:]) if span[0] < span[1]]
        assert_all((functools.partial(assert_part, *span) for span in spans), needs_each=True)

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
    with Training(port, trial, Setup(mode)) as training:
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
