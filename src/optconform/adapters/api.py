"""What an adapter declares about one optimizer API, without importing its framework."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib
import re
import sys
from dataclasses import dataclass, field, replace
from typing import Any, Callable, ContextManager, Iterable, Mapping, cast

from packaging.version import Version

from ..errors import TargetError
from ..events import Action
from .base import Adapter, Team
from .capabilities import Capability, Mode, Requirement, Role
from .trainer import Trainer

if sys.version_info >= (3, 10):
    from importlib import metadata as metadata
else:
    import importlib_metadata as metadata

# Whether the suite is a guest in its user's process, where it must change nothing for good.
IS_GUEST = contextvars.ContextVar("optconform_is_guest", default=False)
_CHOOSING_A_DEVICE = {
    Capability.GPU,
    Capability.SECOND_CPU,
    Capability.MIRRORED,
    Capability.GRAPH_OPS,
}


@dataclass(frozen=True, eq=False)
class Framework:
    """A library that optimizers are written in, and how to set it up for the suite."""

    name: str
    # Its hooks are called only once an optimizer has imported this module.
    module: str
    # The name under which its users import that module, if it is another.
    alias: str | None = None
    # Variants that follow from how its users lay out their models.
    conventions: Mapping[str, Any] = field(default_factory=dict)
    # Readies the process, before the framework runs its first op.
    prepare: Callable[[], None] = lambda: None
    # Sets aside what a user's process has changed of its usual settings, and puts it back.
    borrowed: Callable[[], ContextManager[Any]] = contextlib.nullcontext
    # A scope for optimizers that cannot be constructed outside a graph.
    graph_scope: Callable[[], ContextManager[Any]] = contextlib.nullcontext
    # From what `Implementation.build` returned to an optimizer, where that takes the weights.
    complete: Callable[..., Any] = lambda built, **_: built
    # Seeds a device's generator. If that `lasts` and takes long, it is done only for a random
    # optimizer.
    seed: Callable[[int, str | None], Any] = lambda seed, device: None
    seed_lasts: bool = False
    # Matches the files whose frames only clutter an optimizer's traceback.
    internals: str | None = None
    # The text of an exception, without what the framework wraps around it.
    unwrap: Callable[[str], str] = lambda message: message


@dataclass(frozen=True, eq=False)
class Api:
    """One optimizer API. It gets cases for what it `has`, and skips for what it `cannot`."""

    name: str
    framework: Framework
    # "module:Class", relative to this package.
    adapter: str
    # Matches "module.Class" of a base class of its optimizers, or else knows them by itself.
    base: str | Callable[[Any], bool]
    # Their versions go into a report.
    packages: tuple[str, ...]
    modes: tuple[Mode, ...]
    has: frozenset[Capability]
    cannot: Mapping[Capability, str] = field(default_factory=dict)
    # The base class does not promise these, so an optimizer may refuse them.
    unpromised: frozenset[Capability] = frozenset()
    unpromised_dtypes: tuple[str, ...] = ()
    # The dtypes that it does not have, each with the reason.
    lacks_dtypes: Mapping[str, str] = field(default_factory=dict)
    # What can happen to its optimizers, beyond steps.
    actions: tuple[Action, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    # Whether the API's own loss-scale wrapper counts a step that it skips.
    counts_skipped_steps: bool = False
    # Whether its libraries also export links of a chain, which leave the sign to a later link.
    has_links: bool = False
    # The hazard checks that the framework's own Adam fails. A report says those in a line each.
    stock_hazards: tuple[str, ...] = ()
    # What runs its recipes, named as the adapter is.
    trainer: str | None = None
    # What runs its ranks, and the cases that those add.
    team: str | None = None
    on_ranks: frozenset[Capability] = frozenset()
    # By package, the oldest version that the adapter drives, and the oldest for ranks.
    oldest: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    def require_versions(self, with_ranks: bool = False) -> None:
        for package, needed in self.oldest.items():
            found, least = version_of(package), needed[with_ranks]
            # A vendor's build is often a pre-release, such as 2.7.0a0.
            if found and Version(found).release < Version(least).release:
                who = "--ranks" if with_ranks else "optconform"
                raise TargetError(f"{who} needs {package} {least} or later, and this is {found}")

    def recognises(self, optimizer: Any) -> bool:
        """Whether an optimizer, or a class, is of this API."""
        if callable(self.base):
            return self.base(optimizer)
        cls = optimizer if isinstance(optimizer, type) else type(optimizer)
        return any(re.fullmatch(self.base, f"{b.__module__}.{b.__name__}") for b in cls.__mro__)

    def modes_for(self, roles: Iterable[Role]) -> list[Mode]:
        found = (mode for role in roles for mode in self.modes if role in mode.roles)
        return list(dict.fromkeys(found))

    @property
    def usual_mode(self) -> Mode:
        return self.modes_for([Role.USUAL])[0]

    def as_built_with(self, arguments: Mapping[str, Any]) -> Api:
        """Return the API without the modes that the user's own arguments rule out."""
        flags = {name for mode in self.modes for name in mode.arguments}
        given = {
            name: bool(on) for name, on in arguments.items() if name in flags and on is not None
        }
        modes = [m for m in self.modes if all(m.arguments.get(n) == on for n, on in given.items())]
        if not given or not modes:
            return self
        first = replace(modes[0], roles=modes[0].roles | self.usual_mode.roles)
        return replace(self, modes=(first, *modes[1:]))

    def led_by(self, mode: Mode) -> Api:
        """Return the API with another usual mode, for an optimizer that declines the first."""
        if mode is self.usual_mode:
            return self
        usual = {Role.USUAL}
        modes = [
            replace(m, roles=m.roles | usual if m is mode else m.roles - usual) for m in self.modes
        ]
        return replace(self, modes=tuple(modes))

    def on_hardware(self, has_device: bool, has_ranks: bool) -> Api:
        """Return the API under `--device` and `--ranks`. No case then chooses its own device."""
        has = self.has | self.on_ranks if has_ranks else self.has
        if has_device:
            has = has - _CHOOSING_A_DEVICE | {Capability.DEVICE}
        return self if has == self.has else replace(self, has=has)

    def knows(self, mode: Mode, needs: Iterable[Capability]) -> bool:
        """Whether a case with these needs means anything in this API and mode."""
        return all(
            (need in self.has or need in self.cannot) and need not in mode.lacks for need in needs
        )

    @property
    def changing_rate(self) -> Capability:
        """The plainest form of a learning rate that changes. The API may lack even that."""
        forms = Capability.RATE_ASSIGNED, Capability.RATE_AS_VARIABLE
        return next((form for form in forms if form in self.has), Capability.RATE_AS_SCHEDULE)

    @property
    def adapter_class(self) -> type[Adapter]:
        return cast("type[Adapter]", _class_at(self.adapter))

    @property
    def team_class(self) -> type[Team]:
        self.require_versions(with_ranks=True)
        return cast("type[Team]", _class_at(str(self.team)))

    @property
    def trainer_class(self) -> type[Trainer]:
        if not self.trainer:
            raise TargetError(f"a recipe needs PyTorch, optax or Keras, and this is {self.name}")
        self.require_versions()
        return cast("type[Trainer]", _class_at(self.trainer))


def version_of(package: str) -> str | None:
    """Return the version of a package that is in use, without importing one that is not."""
    with contextlib.suppress(KeyError, metadata.PackageNotFoundError):
        return str(getattr(sys.modules[package], "__version__", None) or metadata.version(package))
    return None


@functools.lru_cache(maxsize=None)
def _class_at(path: str) -> Any:
    module, name = path.split(":")
    return getattr(importlib.import_module(module, __package__), name)
