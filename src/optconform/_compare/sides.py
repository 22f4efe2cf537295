"""One of two bare optimizers that are compared: its settings, and its steps under any of them."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Callable, Dict, Mapping, Optional, Sequence

import numpy as np

from optconform.reference import Rule
from optconform.reference.fields import with_values
from optconform.reference.options import options_for
from optconform.reference.settings import Settings

from ..adapters.base import Setup
from ..errors import NoRule, NotJudged, PortError, TargetError, failure_of
from ..numerics.variants import kinds_in
from ..port import Implementation
from ..port.constructor import Constructor, UnmatchedArguments
from ..port.fitting import variants_for
from ..port.identification import identification_of
from ..port.loading import load_ports
from ..port.port import Hardware, Port, Profile, Training
from ..port.probing import first_step
from ..port.selection import Selection, suited_to
from ..spelling import (
    COMPUTING,
    USUAL_NAMES,
    Holder,
    Spelling,
    is_learning_rate,
    is_on,
    normalized,
    parameters_of,
    required_by,
    suggestion,
)
from ..trial import Recording, Trial, Weight
from .results import (
    STEPS,
)
from .source import Source

# By the rule's name for each, or else by its argument's name without underscores.
Values = Dict[str, Any]
# From the 1-based step to the epsilon that is assigned before it.
MovingEpsilon = Optional[Callable[[int], float]]
# With the outputs first. Some optimizers factor or quantize a tensor only from 128 a side or so.
SHAPES = {
    "wide matrix": (8, 16),
    "tall matrix": (12, 6),
    "large matrix": (128, 144),
    "vector": (12,),
    "kernel": (6, 4, 3, 3),
}


def trial_of(kinds: Sequence[str], size: float, steps: int = STEPS) -> Trial:
    weights, columns = [], []
    for i, kind in enumerate(kinds):
        start, *gradients = _drawn(kind)[: 1 + steps]
        name = f"layer_{i}/{'bias' if start.ndim == 1 else 'kernel'}"
        weights.append(Weight(name, "float64", start.astype(float), np.zeros(start.shape, bool)))
        columns.append([(np.float32(size) * g).astype(float) for g in gradients])
    return Trial(Settings(), weights, list(zip(*columns)))


@functools.lru_cache(maxsize=None)
def _drawn(kind: str) -> np.ndarray:
    """Draw a weight and then its gradients. Half of it starts at zero, where a tiny step shows."""
    random = np.random.RandomState(list(SHAPES).index(kind))
    drawn = random.normal(size=(1 + STEPS, *SHAPES[kind]))
    drawn[0].flat[::2] = 0
    # The norms hold, fall to a thousandth, come back, and then have a few spikes.
    scales = np.ones(STEPS)
    scales[80:160] = 1e-3 ** np.sin(np.linspace(0, np.pi, 80))
    scales[170::10] = 30 ** random.uniform(0.5, 1, 3)
    drawn[1:] = (drawn[1:].T * scales).T
    return drawn.astype(np.float32)


class Side:
    """One of the two optimizers: what it is, and the steps that it takes under any settings."""

    def __init__(
        self,
        source: Source,
        arguments: Mapping[str, Any],
        renamed: Mapping[str, Holder] = MappingProxyType({}),
    ) -> None:
        self.name, factory, known = source.name, source.found, source.parameters
        for name in sorted(set(arguments) - set(known)):
            hint = suggestion(name, known) or f"; it has {', '.join(known)}"
            raise TargetError(f"{self.name} has no argument {name}{hint}")
        arguments = suited_to(factory, arguments, self.name)
        # Flags and names can choose the formula. Numbers are left to the probes.
        flags = {name: on for name, on in arguments.items() if isinstance(on, (bool, str))}
        required = {
            name: value
            for name, value in arguments.items()
            if known[name].default is known[name].empty and not is_learning_rate(name)
        }
        self._port = None
        with contextlib.suppress(NoRule, NotJudged):
            (self._port,) = load_ports(
                [source.target], Selection(arguments={**flags, **required}, needs_rule=True)
            )
        self.rule_name = self._port.rule_name if self._port else None
        rule = self._port.implementation.rule if self._port else None
        try:
            self._constructor = Constructor(
                factory,
                rule or Settings,
                {**dict.fromkeys(set(renamed) & set(required_by(factory))), **required},
            )
        except UnmatchedArguments as error:
            raise TargetError(error.reason) from None
        aliased = {setting for holder in renamed.values() for setting in holder.settings}
        usual = {
            n: x for n, x in _holders(self._constructor).items() if aliased.isdisjoint(x.settings)
        }
        self._holders = {**usual, **renamed}
        self.defaults = self._read(
            {n: p.default for n, p in known.items() if p.default is not p.empty}
        )
        self.given = self._read(arguments)
        # What its step needs beyond dense gradients, such as a closure. `refusals` finds that out.
        self._profile = Profile()

    def _read(self, arguments: Mapping[str, Any]) -> Values:
        found: Values = {}
        for name in filter(self._holders.get, arguments):
            held = self._holders[name].read(arguments[name])
            if not held:
                count = len(self._holders[name].settings)
                raise TargetError(f"{name} holds {count} numbers, and not {arguments[name]!r}")
            found.update(held)
        return found

    def _arguments(self, settings: Values) -> dict[str, Any]:
        """Return the constructor's arguments for those of the settings that it has."""
        holders = [x for x in self._holders.values() if set(x.settings) & set(settings)]
        return {holder.name: holder.write({**self.defaults, **settings}) for holder in holders}

    @property
    def departures(self) -> Sequence[str]:
        """How its plain steps depart from its rule."""
        found = identification_of(self._port).departures if self._port else ()
        return [x for x in found if "repeated" not in x and "sparse" not in x]

    def under_aliases(self, aliases: Mapping[str, str]) -> dict[str, Holder]:
        """Return holders of its own settings, under another optimizer's names for them."""
        known = [name for name in aliases if name in self._holders]
        return {aliases[x]: self._holders[x]._replace(name=aliases[x]) for x in known}

    def argument_for(self, setting: str) -> str | None:
        return next((x.name for x in self._holders.values() if setting in x.settings), None)

    def call(self, settings: Values) -> str:
        """Spell the call as a user would: with the learning rate, and with no other default."""
        unusual = {
            name: value
            for name, value in settings.items()
            if name == "learning_rate" or (name, value) not in list(self.defaults.items())
        }
        words = [f"{name}={value!r}" for name, value in self._arguments(unusual).items()]
        source, _, name = self.name.rpartition(":")
        name = f"{source}.{name}" if source and not source.endswith(".py") else name
        return f"{name}({', '.join(['params'] * self._constructor.takes_parameters + words)})"

    def variants(self, settings: Values) -> tuple[Rule | None, dict[str, Any]]:
        """Return its rule under these settings, and the variants that were identified."""
        if self._port is None:
            return None, {}
        options = [o for o in self._port.offer.optional if is_on(settings.get(o.name))]
        variants = variants_for(self._port.having(options))
        fits = map(variants.fit, kinds_in(variants.rule, ["dense", "sparse", "gaps"]))
        return variants.rule, {name: v for fit in fits if fit for name, v in fit.variants.items()}

    def refusals(self, settings: Values) -> dict[str, str]:
        """Return the kinds of weight on which it takes no step, each with what it raises."""
        # Where no way of stepping works, the errors below say why.
        with contextlib.suppress(TargetError):
            self._profile = first_step(self._built(settings))[0].profile
        errors = {
            kind: failure_of(functools.partial(self._run, settings, trial_of([kind], 1.0, 1)))
            for kind in SHAPES
        }
        first, *_ = errors.values()
        if all(errors.values()) and isinstance(first, PortError):
            raise TargetError(f"{self.call(settings)} takes no step: {first.in_full()}")
        return {kind: str(error) for kind, error in errors.items() if error}

    def record(self, settings: Values, trial: Trial, epsilon: MovingEpsilon = None) -> Recording:
        try:
            return self._run(settings, trial, epsilon)
        except PortError as raised:
            raise TargetError(f"{self.call(settings)} raises: {raised.in_full()}") from raised

    def _built(self, settings: Values) -> Port:
        constructor, arguments = self._constructor, self._arguments(settings)

        def build(h: Settings) -> Any:
            return constructor.build_with({**constructor.global_step(h), **arguments})

        return replace(
            Port.of(Implementation(None, build), self.name, "", Hardware()), profile=self._profile
        )

    def _run(self, settings: Values, trial: Trial, epsilon: MovingEpsilon = None) -> Recording:
        """Record in float64, or else in float32, with each matrix as its framework lays it out."""
        port = self._built(settings)
        is_transposed = port.api.framework.conventions.get("output_axis")
        if epsilon and self._port:
            # An adapter finds where an optimizer keeps epsilon by its value.
            trial = replace(
                trial, settings=with_values(self._port.settings, epsilon=settings["epsilon"])
            )
        trial = trial.transposed() if is_transposed else trial
        try:
            recording = _recorded(port, trial, epsilon)
        except PortError:
            recording = _recorded(port, trial.in_dtype("float32"), epsilon)
        return recording.transposed() if is_transposed else recording


def _holders(constructor: Constructor) -> dict[str, Holder]:
    """Return each argument that is a setting. Without a rule, the usual names still pair up."""
    rule, found = constructor.rule, dict(constructor.match)
    spelling = Spelling.of(rule, constructor.factory)
    for setting in [o.name for o in options_for(rule)] if issubclass(rule, Rule) else USUAL_NAMES:
        for holder in spelling.holders(setting):
            found.setdefault(holder.name, holder)
    for name in parameters_of(constructor.factory):
        if normalized(name) not in COMPUTING:
            found.setdefault(name, Holder(name, (normalized(name),)))
    return found


def _recorded(port: Port, trial: Trial, epsilon: MovingEpsilon) -> Recording:
    with Training(port, trial, Setup(port.api.usual_mode)) as training:
        if epsilon and "epsilon" not in training.adapter.settable():
            raise TargetError(f"the epsilon of {port.name} cannot be changed")
        for step in range(1, len(trial.steps) + 1):
            if epsilon:
                training.do("change", 0, "epsilon", epsilon(step))
            training.advance()
    return training.recording
