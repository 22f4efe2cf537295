"""An optimizer under test: build it from settings, start it, and record its steps."""

from __future__ import annotations

import contextlib
import copy
import functools
import platform
import random
from dataclasses import replace
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from optconform.contract.implementation import Implementation
from optconform.reference.fields import variants_of, with_values
from optconform.reference.options import OPTIONS, Option, with_options
from optconform.reference.settings import Settings

from ..adapters.api import Api
from ..adapters.base import Setup
from ..adapters.capabilities import Capability, Habit, Mode, Role
from ..analysis import settings
from ..analysis.errors import NoDevice, NotRun
from ..analysis.results import LeftOut, PortSummary
from ..analysis.rules import probe_rule
from ..analysis.trial import Recording, Trial
from .builder import Builder
from .folders import folder_of
from .hardware import ONE_CPU, Hardware
from .options import Offer
from .registry import version_of
from .training import BIRTH, Journal, Training


class Port:
    """A port `is_bare` if the suite, and not its author, has matched its class's arguments."""

    def __init__(
        self,
        implementation: Implementation,
        label: str,
        target: str = "",
        is_bare: bool = False,
        hardware: Hardware = ONE_CPU,
    ) -> None:
        self.implementation, self.label, self.target = implementation, label, target
        self._is_bare, self._folder = is_bare, folder_of(target)
        self._with_options: dict[tuple[Option, ...], Port] = {(): self}
        self.rule_name = implementation.rule.__name__.lower() if implementation.rule else None
        usual = probe_rule(implementation.rule or getattr(implementation.build, "rule", Settings))
        self.hardware = hardware
        try:
            self.builder = Builder(implementation, usual, self.name, hardware)
            api = self.builder.api.on_hardware(bool(hardware.device), bool(hardware.ranks))
            self._device = hardware.device and api.adapter_class.locate(hardware.device)
        except NotRun as missing:
            raise NoDevice(str(missing).partition(": ")[2]) from missing
        self._idle_device = None if hardware.device else api.adapter_class.accelerator()
        self.api = _without_declined_lead(api, implementation.unsupported)
        self.offer = Offer(self.builder, type(usual))
        self.not_offered = list(self.offer.absent)
        # What most checks build it with.
        self.settings = with_options(with_values(usual, **self.offer.absent), self.offer.standing)
        self._variant_names = list(variants_of(with_options(self.settings, OPTIONS)))
        # The options that are on here, beyond the standing ones.
        self.options: tuple[Option, ...] = ()
        # What a port without a rule is found to need, and not to take. `habits` fills these in.
        self.habit: Habit | None = None
        self.refuses: dict[Capability, str] = {}
        self.iterates = False
        self.is_seeded = not self.api.framework.seed_lasts
        # The port whose steps stand in for a formula, or else why there is no formula.
        self.against: Port | None = None
        self.formula: LeftOut | None = None
        self.is_member = False
        # What probes and checks have found out, under keys of their own.
        self.known: dict[Any, Any] = {}
        versions = {package: version_of(package) for package in ("numpy", *self.api.packages)}
        self._versions = {
            "python": platform.python_version(),
            **{package: version for package, version in versions.items() if version},
        }

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.having(()).label, self.rule_name]))

    @property
    def built_as(self) -> str | None:
        constructor, clipping = self.builder.constructor, self.offer.clipping
        if not (constructor and self._is_bare):
            return None
        if not self.rule_name:
            given = constructor.arguments(self.settings)
            return constructor.called(f"{name}={value!r}" for name, value in given.items())
        return constructor.spelled({clipping.argument: clipping.option.name} if clipping else {})

    def having(self, options: Sequence[Option]) -> Port:
        """The same port with just these of its optional options switched on."""
        key = tuple(options)
        if key not in self._with_options:
            port = self._with_options[key] = copy.copy(self._with_options[()])
            port.options, port.known, port.settings = key, {}, with_options(port.settings, key)
        return self._with_options[key]

    @property
    def defaults(self) -> dict[str, Any]:
        """The usual values of the hyperparameters that it offers."""
        return settings.defaults(self.settings, but=self.not_offered)

    @property
    def working_defaults(self) -> dict[str, Any]:
        """Those of them that switch nothing off, as a momentum of zero does."""
        return {name: value for name, value in self.defaults.items() if value}

    @property
    def summary(self) -> PortSummary:
        return PortSummary(
            self.name,
            self.target,
            self.rule_name,
            self.api.name,
            self.built_as,
            self._variant_names,
            self._versions,
            self.offer.untried,
            self.against.label if self.against else None,
            self.formula,
            self.is_member,
            self._device,
            self._idle_device,
            self.hardware.ranks,
        )

    def for_another_process(self) -> Port:
        """A copy that can be pickled, and can only be started."""
        port = copy.copy(self)
        port.known, port.against, port._folder, port._with_options = {}, None, None, {}
        return port

    def lacks(self, mode: Mode) -> str | None:
        """The argument that would choose this mode, if its constructor has none such."""
        taken = self.builder.parameters
        return next((name for name, on in mode.arguments.items() if on and name not in taken), None)

    def is_chosen_by_arguments(self, mode: Mode) -> bool:
        return mode is not self.api.usual_mode and any(mode.arguments.values())

    def arguments(self, h: Settings, setup: Setup) -> dict[str, Any]:
        """What its constructor gets beyond what `build` passes."""
        mode = {n: x for n, x in setup.mode.arguments.items() if n in self.builder.parameters}
        return {**mode, **self.offer.arguments(h), **setup.arguments}

    @contextlib.contextmanager
    def start(
        self, trial: Trial, setup: Setup, journal: Journal | None = None
    ) -> Iterator[Training]:
        def build(*parameters: Any, **native: Any) -> Any:
            h = with_values(trial.settings, **native)
            return self.builder.build(h, self.arguments(h, setup), *parameters)

        def seed(step: int) -> None:
            number = (trial.seed << 20) + step - BIRTH
            random.seed(number)
            np.random.seed(number)
            if self.is_seeded:
                self.api.framework.seed(number, self.hardware.device)

        if self._folder:
            self._folder.use()
        place = setup.place or self.hardware.device
        setup = replace(setup, habit=setup.habit or self.habit, place=place)
        if trial.has_wide_scalars:
            setup = replace(setup, default_dtype="float64")
        kind = self.api.team_class.adapter if setup.sharding else self.api.adapter_class
        adapter = functools.partial(kind, build, trial, setup)
        training = Training(adapter, trial, setup, seed, [] if journal is None else journal, self)
        with contextlib.closing(training.adapter):
            yield training

    def record(self, trial: Trial, setup: Setup) -> Recording:
        with self.start(trial, setup) as training:
            return training.finish()


def _without_declined_lead(api: Api, unsupported: Mapping[str, str]) -> Api:
    """Most checks run in one mode, so a port that declines it gets them in the next."""
    modes = api.modes_for([Role.USUAL, Role.ORDINARY])
    taken = [mode for mode in modes if not {*mode.axes, *mode.aliases} & set(unsupported)]
    return api.led_by(taken[0]) if taken else api
