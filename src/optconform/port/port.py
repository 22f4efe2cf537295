"""An optimizer under test: how to build it, where it runs, and what probing has found out."""

from __future__ import annotations

import contextlib
import math
import platform
import random
import sys
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Callable, ContextManager, Iterator, Mapping, Sequence

import numpy as np

from optconform.reference.fields import defaults_of_variants, with_values
from optconform.reference.options import OPTIONS, Option, with_options
from optconform.reference.settings import Settings

from ..adapters.api import Api, version_of
from ..adapters.base import Adapter, Setup, device_name
from ..adapters.calls import DEVICE_ERRORS, calling
from ..adapters.capabilities import Capability, Mode, Requirement, Role
from ..errors import Ending, NotJudged, PortError, Skip, TargetError, failure_of, needs
from ..events import Group
from ..hyperparameters import default_values, probe_rule
from ..inputs import cached
from ..results import LeftOut, PortSummary
from ..trial import Gradient, Path, Recording, Trial
from . import Implementation
from .builder import Builder
from .folders import folder_of
from .offer import Clipping, Offer


@dataclass(frozen=True)
class Hardware:
    """Where the cases run."""

    # As its user named it. None is the CPU.
    device: str | None = None
    ranks: int | None = None
    # A call into the optimizer that takes so many seconds has hung.
    timeout: float | None = None

    def __post_init__(self) -> None:
        # Each rank holds a whole framework in memory.
        if self.ranks is not None and not (
            isinstance(self.ranks, Integral) and 2 <= self.ranks <= 16
        ):
            raise TargetError(f"ranks is a number from 2 to 16, and not {self.ranks!r}")
        if self.ranks and sys.platform == "win32":
            raise TargetError("--ranks needs Linux or macOS, and this is Windows; use WSL")
        name = None if self.device is None else str(self.device).strip().lower()
        if name == "":
            raise TargetError("the device has no name; give one such as cuda, or leave it out")
        vars(self).update(device=None if name == "cpu" else name)


@dataclass(frozen=True)
class Profile:
    """What a few plain runs show of how an optimizer must be run. `probing` finds it, once.

    The weights that it takes, and the steps that it waits, are limits of the port's `Settings`.
    """

    # What it needs with each step, beyond dense gradients.
    requirement: Requirement | None = None
    # The first kind of gradient that it takes.
    path: Path = Path.DENSE
    # The features that it does not offer, each with the reason.
    refuses: Mapping[Capability, str] = field(default_factory=dict)
    # Whether its first step raises on two groups with equal settings, which is a fault.
    fails_on_groups: bool = False
    # Whether its plain steps depend on the seed.
    is_random: bool = False


@dataclass(frozen=True, eq=False)
class Port:
    """An optimizer that can be built from settings, started and recorded."""

    implementation: Implementation
    label: str
    target: str
    hardware: Hardware
    builder: Builder
    api: Api
    offer: Offer
    # What most checks build it with.
    settings: Settings
    # Where its weights really lie, if not on the CPU.
    place: str | None = None
    # The suite, and not its author, has matched its class's arguments.
    is_bare: bool = False
    # It is one of a library's classes.
    is_member: bool = False
    profile: Profile = Profile()
    # The optimizer whose steps stand in for a formula, or else why no formula is judged.
    against: Port | None = None
    formula: LeftOut | None = None
    # In the former, sentences on how its arguments were paired.
    notes: Sequence[str] = ()
    # The same class without its rule, at its own defaults. The laws judge that too.
    as_given: Port | None = None
    # The optional options that are on here, and the same port without them.
    options: tuple[Option, ...] = ()
    without_options: Port | None = None

    @classmethod
    def of(
        cls,
        implementation: Implementation,
        label: str,
        target: str,
        hardware: Hardware,
        unlisted: Mapping[str, Any] | None = None,
        clipping: Clipping | None = None,
    ) -> Port:
        """Build one optimizer, to learn its API and its options. This takes no step."""
        rule, device = implementation.rule, hardware.device
        usual = probe_rule(rule or getattr(implementation.build, "rule", Settings))
        try:
            builder = Builder(implementation, usual, label, device, unlisted or {})
            devices = builder.api.adapter_class.devices
            needs(devices or not device, f"plain arrays lie on the CPU, and not on {device}")
            place = device and devices.description(devices.named(device))
        except Skip as missing:
            raise NotJudged(missing.why) from missing
        if hardware.ranks:
            builder.api.require_versions(with_ranks=True)
        api = builder.api.on_hardware(bool(device), bool(hardware.ranks))
        # Most checks run in one mode, so an optimizer that declines it gets them in the next.
        modes, declined = api.modes_for([Role.USUAL, Role.ORDINARY]), {*implementation.unsupported}
        api = api.led_by(next((x for x in modes if not {*x.axes, *x.aliases} & declined), modes[0]))
        offer = Offer(builder, type(usual), clipping)
        settings = with_options(with_values(usual, **offer.absent), offer.standing)
        return cls(implementation, label, target, hardware, builder, api, offer, settings, place)

    @property
    def rule_name(self) -> str | None:
        return self.implementation.rule.__name__.lower() if self.implementation.rule else None

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.label, self.rule_name]))

    @property
    def not_offered(self) -> list[str]:
        """The optional hyperparameters that cannot be set."""
        return list(self.offer.absent)

    @property
    def not_shared(self) -> list[str]:
        """Those, and the ones that cannot be set in the optimizer that it is compared with."""
        return [*self.not_offered, *(self.against.not_offered if self.against else ())]

    @property
    def defaults(self) -> dict[str, Any]:
        """The usual values of the hyperparameters that it offers."""
        return default_values(self.settings, but=self.not_offered)

    @property
    def unmodelled(self) -> dict[str, tuple[str, ...]]:
        """The arguments that its rule lacks and that the laws vary, each with its settings."""
        constructor = self.as_given and self.as_given.builder.constructor
        match = constructor.match if constructor else {}
        return {name: match[name].settings for name in self.offer.untried if name in match}

    @property
    def built_as(self) -> str | None:
        """The call that the suite makes of a bare class."""
        constructor, clipping = self.builder.constructor, self.offer.clipping
        if not (constructor and self.is_bare):
            return None
        if not self.rule_name:
            return constructor.called(
                f"{n}={x!r}" for n, x in constructor.arguments(self.settings).items()
            )
        more = {clipping.argument: clipping.option.name} if clipping else {}
        return constructor.called(constructor.spelled({**self.offer.paired, **more}))

    def having(self, options: Sequence[Option]) -> Port:
        """Return the same port with just these of its optional options switched on."""
        return _with_options(self.without_options or self, tuple(options))

    def lacks(self, mode: Mode) -> str | None:
        """Return the argument that would choose this mode, if the constructor has none such."""
        taken = self.builder.parameters
        return next((name for name, on in mode.arguments.items() if on and name not in taken), None)

    def is_fast_path(self, mode: Mode) -> bool:
        """Whether a constructor argument chooses this mode, as `foreach` does in PyTorch."""
        return mode is not self.api.usual_mode and any(mode.arguments.values())

    def arguments(self, h: Settings, setup: Setup) -> dict[str, Any]:
        """Return what the constructor gets beyond what `build` passes."""
        mode = {n: x for n, x in setup.mode.arguments.items() if n in self.builder.parameters}
        return {**mode, **self.offer.arguments(h), **setup.arguments}

    def record(self, trial: Trial, setup: Setup | None = None) -> Recording:
        """Run a whole trial, by default in the usual mode and with nothing around the steps."""
        with Training(self, trial, setup or Setup(self.api.usual_mode)) as training:
            return training.finish()

    def try_record(self, trial: Trial, setup: Setup | None = None) -> Recording | None:
        """Record for a probe, or return None. Whether an error is a fault is for the checks."""
        with contextlib.suppress(Ending):
            return self.record(trial, setup)
        return None


@cached
def _with_options(port: Port, options: tuple[Option, ...]) -> Port:
    settings = with_options(port.settings, options)
    return (
        replace(port, settings=settings, options=options, without_options=port) if options else port
    )


@cached
def summary_of(port: Port) -> PortSummary:
    """Return what a report says about the optimizer itself."""
    settings, profile, devices = port.settings, port.profile, port.api.adapter_class.devices
    versions = {package: version_of(package) for package in ("numpy", *port.api.packages)}
    facts = {
        f"needs {getattr(profile.requirement, 'value', '')} with each step": profile.requirement,
        "takes only sparse gradients": profile.path is Path.SPARSE,
        f"takes no weights of rank {list(settings.refused_ranks)}": settings.refused_ranks,
        f"first moves at step {settings.quiet_steps + 1}": settings.quiet_steps
        and not port.rule_name,
        "gets only smaller weights, as its state grows with a square": has_size_limit(settings),
        "refuses parameter groups": Capability.GROUPS in profile.refuses,
        "draws random numbers": profile.is_random,
    }
    return PortSummary(
        port.name,
        port.target,
        port.rule_name,
        port.api.name,
        port.built_as,
        defaults_of_variants(with_options(settings, OPTIONS)),
        {"python": platform.python_version(), **{name: x for name, x in versions.items() if x}},
        [name for name in port.offer.untried if name not in port.unmodelled],
        list(port.unmodelled),
        port.against.label if port.against else None,
        port.formula,
        port.is_member,
        port.place,
        devices.accelerator() if devices and not port.place else None,
        port.hardware.ranks,
        [fact for fact, holds in facts.items() if holds],
        port.builder.source,
        port.against.notes if port.against else (),
    )


def has_size_limit(settings: Settings) -> bool:
    return min(settings.largest, settings.longest_side) < math.inf


class Training(ContextManager["Training"]):
    """A trial in progress: it takes the steps one at a time, and records the weights around them.

    Every call is noted in a `journal`, which several trainings may share, as (training, method,
    arguments). A script is written from that.
    """

    def __init__(
        self, port: Port, trial: Trial, setup: Setup, journal: list[Any] | None = None
    ) -> None:
        self.port, self.trial, self.recording = port, trial, Recording(trial, source=self)
        self.setup = replace(
            setup,
            place=setup.place or port.hardware.device,
            requirement=setup.requirement or port.profile.requirement,
        )
        self.journal = [] if journal is None else journal
        self._zeroes = any(weight.zeroed.any() for weight in trial.weights)
        folder = folder_of(port.target)
        if folder:
            folder.use()
        kind = port.api.team_class.adapter if setup.sharding else port.api.adapter_class
        self._seed(-1)
        # A constructor may copy the weights, and should see those of the first step.
        first = trial.starting_at(trial.zeroed(self.recording.latest)) if self._zeroes else trial
        self.adapter: Adapter = self._noted(
            "start", (), lambda: kind(self._build, first, self.setup)
        )

    @property
    def groups(self) -> list[Group]:
        """The groups that it was built with, and those that were added since."""
        added = (x[0] for run, name, x in self.journal if run is self and name == "add_group")
        return [*self.setup.groups, *added]

    def _build(self, *parameters: Any, **native: Any) -> Any:
        h = with_values(self.trial.settings, **native)
        return self.port.builder.build(h, self.port.arguments(h, self.setup), *parameters)

    def _seed(self, step: int) -> None:
        """Seed every generator from the step's number, so that equal steps draw alike."""
        number, framework = (self.trial.seed << 20) + step + 1, self.port.api.framework
        random.seed(number)
        np.random.seed(number)
        if self.port.profile.is_random or not framework.seed_lasts:
            framework.seed(number, self.port.hardware.device)

    def _noted(self, name: str, arguments: tuple[Any, ...], call: Callable[[], Any]) -> Any:
        self.journal.append((self, name, arguments))
        try:
            result = call()
            # Nobody could close a new adapter if this raised, so its first step waits for it.
            if name != "start":
                self._synchronize(f"`{name}`")
            return result
        except PortError as error:
            error.training = self
            # After an illegal access, every later call of this process fails too.
            if failure_of(lambda: self._synchronize("")):
                DEVICE_ERRORS.append(error)
            raise

    def _synchronize(self, doing: str) -> None:
        """Wait for the device, whose errors would otherwise surface in some later call."""
        name, devices = device_name(self.setup), self.port.api.adapter_class.devices
        if name:
            with calling(doing):
                devices.synchronize(devices.named(name))

    def do(self, name: str, *arguments: Any) -> Any:
        """Call a method of the adapter."""
        return self._noted(name, arguments, lambda: getattr(self.adapter, name)(*arguments))

    def step(
        self,
        number: int,
        gradients: Sequence[Gradient],
        weights: Sequence[np.ndarray],
        update_op: int = 0,
    ) -> None:
        """Record one step from the present `weights`, once their zeroed elements are set to 0."""
        forced = self.trial.forced_weights
        weights = forced[len(self.recording.after)] if forced else weights
        before = self.trial.zeroed(weights) if self._zeroes else list(weights)
        if self._zeroes or forced:
            self.adapter.write(before)
        if self.setup.rate in _SET_EACH_STEP:
            self.do("set_rate", float(self.trial.settings.learning_rate(number)))
        self._seed(number)
        self._noted(
            "step", (number, gradients, before), lambda: self.adapter.step(gradients, update_op)
        )
        if Capability.FINALIZE in self.setup.through and number == len(self.trial.steps) - 1:
            self.do("finalize")
        self.recording.before.append(before)
        self.recording.after.append(self.adapter.read())

    def advance(self, steps: int = 1, update_op: int = 0) -> Training:
        """Take the trial's next steps."""
        for _ in range(steps):
            number = len(self.recording.after)
            self.step(number, self.trial.steps[number], self.recording.latest, update_op)
        return self

    def finish(self) -> Recording:
        """Take the rest of the trial's steps."""
        return self.advance(len(self.trial.steps) - len(self.recording.after)).recording

    def renew(self) -> Training:
        """Start the trial again, with a new optimizer on the same variables."""
        self.recording = Recording(self.trial.starting_at(self.adapter.read()), source=self)
        self._seed(-1)
        self.do("renew")
        return self

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Switch to evaluation, if the optimizer has such a mode.

        It is saved and loaded in that.
        """
        if self.adapter.evaluates:
            self.do("train", False)
        yield
        if self.adapter.evaluates:
            self.do("train", True)

    def __exit__(self, *error: object) -> None:
        self.adapter.close()


_SET_EACH_STEP = (
    Capability.RATE_AS_VARIABLE,
    Capability.RATE_AS_CALLABLE,
    Capability.RATE_ASSIGNED,
)
