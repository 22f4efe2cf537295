"""An implementation, with what the suite has found out about it."""

from __future__ import annotations

import contextlib
import copy
import itertools
import platform
from dataclasses import replace
from typing import Any, Callable, Iterator, Mapping, Sequence, TypeVar

from optconform.contract.implementation import Implementation
from optconform.reference import Rule
from optconform.reference.fields import variants_of, with_values
from optconform.reference.options import OPTIONS, Option, options_in, with_options
from optconform.reference.precision import Precision

from ..adapters.api import Api
from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Mode, Role
from ..analysis import settings
from ..analysis.comparison import PrecisionOf
from ..analysis.errors import NotRun, SkipKind, Violation
from ..analysis.inputs import TWO_SHAPES, Inputs
from ..analysis.results import PortSummary
from ..analysis.rules import is_elementwise, probe_rule, require_judgeable
from ..analysis.storage import Storage, storage_from, twin_trials
from ..analysis.trial import Path, Recording, Trial
from ..analysis.variants import Variants, probe_trial, shown_at
from .builder import Builder
from .conditions import Conditions
from .folders import folder_of
from .options import Offer
from .registry import version_of
from .training import Training

T = TypeVar("T")
_CHANGING_RATES = (
    Capability.RATE_ASSIGNED,
    Capability.RATE_AS_VARIABLE,
    Capability.RATE_AS_SCHEDULE,
)


class Port:
    """A port `is_bare` if the suite, and not its author, has matched its class's arguments."""

    def __init__(
        self,
        implementation: Implementation,
        name: str,
        target: str = "",
        is_bare: bool = False,
    ) -> None:
        self.implementation, self.target, self._is_bare = implementation, target, is_bare
        self._folder = folder_of(target)
        self.rule_name = implementation.rule.__name__.lower()
        self.name = f"{name}/{self.rule_name}"
        require_judgeable(implementation.rule)
        self._declared = dict(implementation.variants)
        rule = self._pinned(probe_rule(implementation.rule))
        self.builder = Builder(implementation, rule, self.name)
        self.api = _without_declined_lead(self.builder.api, implementation.unsupported)
        self._declared = {**self.api.framework.conventions, **self._declared}
        self.offer = Offer(self.builder, implementation.rule)
        self.not_offered = list(self.offer.absent)
        rule = with_values(rule, **self.offer.absent)
        self.rule = self._pinned(with_options(rule, self.offer.standing))
        # The options that are on here, beyond the standing ones.
        self.options: tuple[Option, ...] = ()
        self._with_options: dict[tuple[Option, ...], Port] = {(): self}
        # What checks have found out and others need, under keys of their own.
        self.known: dict[Any, Any] = {}
        self._takes_only_sparse: bool | None = None
        self._storage: dict[str, tuple[Path | None, Storage]] = {}
        self.variants = Variants(self.probes, self._pins(self.rule), self.precision)
        versions = {package: version_of(package) for package in ("numpy", *self.api.packages)}
        self._versions = {
            "python": platform.python_version(),
            **{package: version for package, version in versions.items() if version},
        }
        if self.builder.constructor:
            self.offer.find_clipping(self._record_with)

    @property
    def built_as(self) -> str | None:
        constructor, clipping = self.builder.constructor, self.offer.clipping
        if not (constructor and self._is_bare):
            return None
        return constructor.spelled({clipping.argument: clipping.option.name} if clipping else {})

    def _record_with(self, arguments: Mapping[str, Any]) -> Recording:
        trial = Inputs(self.rule, "float32", Path.DENSE, "probe").trial(TWO_SHAPES, zeroed_share=0)
        return self.record(trial, Setup(self.api.usual_mode, arguments=arguments))

    def without(self, arguments: Sequence[str]) -> Port:
        """The same port, had its user not given these arguments."""
        plain, key = self.having(()), ("without", *arguments)
        if key not in plain.known:
            assert self.builder.constructor
            other = replace(self.implementation, build=self.builder.constructor.without(arguments))
            plain.known[key] = Port(other, self.name.rpartition("/")[0], self.target)
        port: Port = plain.known[key]
        return port.having(self.options)

    def _pins(self, rule: Rule) -> dict[str, Any]:
        return {n: v for n, v in self._declared.items() if n in variants_of(rule)}

    def _pinned(self, rule: Rule) -> Rule:
        return replace(rule, **self._pins(rule))

    def having(self, options: Sequence[Option]) -> Port:
        """The same port with just these of its optional options switched on."""
        key = tuple(options)
        if key not in self._with_options:
            plain = self._with_options[()]
            port = self._with_options[key] = copy.copy(plain)
            port.options, port.known = key, {}
            port.rule = rule = self._pinned(with_options(plain.rule, key))
            singles = [self.having([option]).variants for option in key if len(key) > 1]
            parents = [plain.variants, *singles]
            port.variants = Variants(port.probes, self._pins(rule), port.precision, parents, rule)
        return self._with_options[key]

    @property
    def defaults(self) -> dict[str, Any]:
        """The usual values of the hyperparameters that it offers."""
        return settings.defaults(self.rule, but=self.not_offered)

    @property
    def summary(self) -> PortSummary:
        return PortSummary(
            self.name,
            self.target,
            self.rule_name,
            self.api.name,
            self.built_as,
            list(variants_of(with_options(self.rule, OPTIONS))),
            self._versions,
            self.offer.untried,
        )

    def obstacle(self, conditions: Conditions) -> NotRun | None:
        """Why no case can run under these conditions, if that is known without trying."""
        for need in conditions.needs:
            if need in self.api.cannot:
                return NotRun(SkipKind.FRAMEWORK, self.api.cannot[need], self.api.framework.name)
        if conditions.dtype in self.api.lacks_dtypes:
            why = self.api.lacks_dtypes[conditions.dtype]
            return NotRun(SkipKind.FRAMEWORK, why, self.api.framework.name)
        for option in options_in(self.rule):
            if conditions.path is not Path.DENSE and not option.takes_sparse:
                return NotRun(SkipKind.SUITE, f"say what {option} means for sparse gradients")
            if Capability.LOSS_SCALE in conditions.needs and not option.takes_loss_scaler:
                return NotRun(SkipKind.SUITE, f"say what {option} means in a loss scaler")
        multipliers = ["lr_multiplier"] * (Capability.MULTIPLIERS in conditions.needs)
        for name in (*multipliers, *conditions.hyperparameters):
            if name in self.not_offered:
                return NotRun(SkipKind.NOT_OFFERED, name)
        declined = conditions.reason_in(self.implementation.unsupported)
        if declined:
            return NotRun(SkipKind.DECLINED, declined)
        for name, on in conditions.mode.arguments.items():
            if on and name not in self.builder.parameters:
                return NotRun(SkipKind.NOT_OFFERED, name)
        return None

    def is_chosen_by_arguments(self, mode: Mode) -> bool:
        return mode is not self.api.usual_mode and any(mode.arguments.values())

    def mode_arguments(self, setup: Setup) -> dict[str, Any]:
        offered = self.builder.parameters
        return {name: value for name, value in setup.mode.arguments.items() if name in offered}

    @contextlib.contextmanager
    def start(self, recording: Recording, setup: Setup) -> Iterator[Training]:
        def build(*parameters: Any, **native: Any) -> Any:
            h = with_values(recording.trial.rule, **native)
            arguments = {**self.mode_arguments(setup), **self.offer.arguments(h), **setup.arguments}
            return self.builder.build(h, arguments, *parameters)

        if self._folder:
            self._folder.use()
        trial = (
            recording.trial.starting_at(recording.next_start())
            if recording.after
            else recording.trial
        )
        with contextlib.closing(self.api.adapter_class(build, trial, setup)) as adapter:
            yield Training(adapter, setup, recording)

    def record(self, trial: Trial, setup: Setup) -> Recording:
        with self.start(Recording(trial), setup) as training:
            return training.finish()

    def inputs(self, dtype: str, path: Path, seed: str, **changes: Any) -> Inputs:
        rule = replace(self.rule, **changes)
        return Inputs(rule, dtype, path, seed, lambda each: self.storage(each).remembers_weights)

    def precision(self, dtype: str, allowed: PrecisionOf = Precision.conforming) -> Precision:
        """What is `allowed` in this dtype, and what the port's way of storing numbers adds."""
        return self.storage(dtype).allowed_for(allowed(dtype))

    def storage(self, dtype: str) -> Storage:
        return self._probed_storage(dtype)[1]

    def runs_in(self, dtype: str) -> bool:
        """On the kind of gradient that it takes in float32, and not only on another."""
        path = self._probed_storage(dtype)[0]
        return path is not None and self._probed_storage("float32")[0] in (path, None)

    def _probed_storage(self, dtype: str) -> tuple[Path | None, Storage]:
        if dtype not in self._storage:
            plain = self.having(())
            found = plain._in_each_mode(
                [dtype], [Path.DENSE, Path.SPARSE], (), plain._probe_storage
            )
            self._storage[dtype] = next(found, (None, Storage()))
        return self._storage[dtype]

    def _probe_storage(self, conditions: Conditions) -> tuple[Path, Storage]:
        twins, ends, states = twin_trials(self.rule, conditions.dtype, conditions.path), [], []
        for trial in twins:
            with self.start(Recording(trial), Setup(conditions.mode)) as training:
                adapter = training.advance(len(trial.steps) - 1).adapter
                adapter.write([0 * trial.weights[0].start])
                adapter.step(trial.steps[-1])
                ends += adapter.read()
                states.append(list(zip(adapter.state(), adapter.state_dtypes())))
        return conditions.path, storage_from(twins, ends, states[0])

    @property
    def takes_only_sparse(self) -> bool:
        if self._takes_only_sparse is None:
            recording = next(self.probes("dense"), None)
            self._takes_only_sparse = bool(recording and "sparse" in recording.trial.shows)
        return self._takes_only_sparse

    def probes(self, kind: str) -> Iterator[Recording]:
        """Recordings that show this kind of variant, or "repeats"."""

        shown_by, at = kind.split()[0], shown_at(self.rule, kind)
        forms = [form for form in _CHANGING_RATES if form in self.api.has]
        is_changing = callable((at or {}).get("learning_rate"))
        if at is None or set(at) & set(self.not_offered) or (is_changing and not forms):
            return
        paths = [Path(shown_by)] if shown_by in ("sparse", "repeats") else [Path.DENSE, Path.SPARSE]
        form = forms[0] if is_changing else None

        def record(conditions: Conditions) -> Recording:
            inputs = self.inputs(conditions.dtype, conditions.path, "probe", **at)
            setup = Setup(conditions.mode, rate=form)
            if not is_elementwise(self.rule):
                # A port that raises on a third axis still has its other variants.
                with contextlib.suppress(PortError):
                    return self.record(probe_trial(inputs, shown_by), setup)
            return self.record(probe_trial(inputs, shown_by, most_axes=2), setup)

        needs = (Capability.MISSING_GRADIENTS,) * (kind == "gaps") + ((form,) if form else ())
        yield from self._in_each_mode(["float32", "float64"], paths, needs, record)

    def _in_each_mode(
        self,
        dtypes: Sequence[str],
        paths: Sequence[Path],
        needs: tuple[Capability, ...],
        probe: Callable[[Conditions], T],
    ) -> Iterator[T]:
        """Probe each mode that works, in the first dtype and path in which any does."""
        for dtype, path in itertools.product(dtypes, paths):
            worked = False
            for mode in self.api.modes_for([Role.ORDINARY]):
                conditions = Conditions(path, dtype, mode, needs, options=self.options)
                if self.api.knows(mode, conditions.needs) and not self.obstacle(conditions):
                    try:
                        found = probe(conditions)
                    except (PortError, NotRun, Violation):
                        # The checks report whatever this was.
                        continue
                    worked = True
                    yield found
            if worked:
                return


def _without_declined_lead(api: Api, unsupported: Mapping[str, str]) -> Api:
    """Most checks run in one mode, so a port that declines it gets them in the next."""
    modes = api.modes_for([Role.USUAL, Role.ORDINARY])
    taken = [mode for mode in modes if not {*mode.axes, *mode.aliases} & set(unsupported)]
    return api.led_by(taken[0]) if taken else api
