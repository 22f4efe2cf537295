"""An implementation, with what the suite has found out about it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from dataclasses import replace
from typing import Any, Iterable, Iterator

from optconform._contract import Implementation
from optconform.conformance.harness.adapters.base import Setup
from optconform.conformance.harness.apis import Api, api_of
from optconform.conformance.harness.inputs import probe_rule
from optconform.conformance.harness.outcomes import TargetError
from optconform.conformance.harness.playback import Playback
from optconform.conformance.harness.tracebacks import explain
from optconform.conformance.harness.trial import Recording, Trial
from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of

_ADAPTERS = "optconform.conformance.harness.adapters"


class Port:
    def __init__(self, implementation: Implementation, name: str, target: str = "") -> None:
        self.implementation = implementation
        self.target = target
        self.rule_name = implementation.rule.__name__.lower()
        self.name = f"{name}/{self.rule_name}"
        self.rule = replace(probe_rule(implementation.rule), **implementation.variants)
        reads: set[str] = set()
        self.api = self._detect_api(_watched(self.rule, reads))
        if "groups" in self.api.has:
            reads.add("lr_multiplier")
        optional = [name for name, spec in hyperparameters_of(self.rule).items() if spec.optional]
        self.not_offered = [name for name in optional if name not in reads]
        defaults = implementation.rule()
        self.rule = replace(self.rule, **{n: getattr(defaults, n) for n in self.not_offered})

    def _detect_api(self, h: Rule) -> Api:
        try:
            _prepare_tensorflow()
            built = self.implementation.build(h)
            _prepare_tensorflow()
            if callable(built) and not api_of(built) and "torch" in sys.modules:
                built = built(importlib.import_module(f"{_ADAPTERS}.pytorch").example_parameters())
        except (Exception, SystemExit) as error:
            raise TargetError(explain(f"{self.name} cannot be constructed", error)) from error
        api = api_of(built)
        if api is None:
            raise TargetError(
                f"{self.name} is no optimizer of TensorFlow, Keras, PyTorch or optax: "
                f"it builds a {type(built).__name__}"
            )
        return api

    def reason_not_to_run(self, words: Iterable[str]) -> str | None:
        words = list(words)
        for word in words:
            if word in self.api.cannot:
                return f"TensorFlow cannot: {self.api.cannot[word]}"
            if word in self.not_offered:
                return f"not offered: {word}"
        declined = matching(self.implementation.unsupported, words)
        return declined and f"declined: {declined}"

    def build(self, rule: Rule, **native: Any) -> Any:
        return self.implementation.build(rule._with(**native))

    @contextlib.contextmanager
    def start(self, recording: Recording, setup: Setup) -> Iterator[Playback]:
        trial = recording.trial
        run = self.api.run_class(functools.partial(self.build, trial.rule), trial, setup)
        with contextlib.closing(run):
            yield Playback(run, setup, recording)

    def record(self, trial: Trial, setup: Setup) -> Recording:
        with self.start(Recording(trial), setup) as playback:
            return playback.finish()


def matching(reasons: Any, words: Iterable[str]) -> str | None:
    """The reason under the first key whose words are all among `words`."""
    present = set(words)
    return next((why for key, why in reasons.items() if present >= set(key.split())), None)


def _prepare_tensorflow() -> None:
    if "tensorflow" in sys.modules:
        importlib.import_module(f"{_ADAPTERS}.tf_modes").prepare()


def _watched(rule: Rule, reads: set[str]) -> Rule:
    """A copy of `rule` that notes which of its attributes are read."""

    def note(self: Rule, name: str) -> Any:
        reads.add(name)
        return object.__getattribute__(self, name)

    twin: Rule = object.__new__(
        type(type(rule).__name__, (type(rule),), {"__getattribute__": note})
    )
    vars(twin).update(vars(rule))
    return twin
