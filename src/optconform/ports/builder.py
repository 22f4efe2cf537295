"""Construct a port's optimizer, with more arguments than its `build` passes if need be."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
from dataclasses import dataclass
from typing import Any, Iterator, Mapping
from unittest import mock

from optconform.contract.constructor import Constructor
from optconform.contract.implementation import Implementation
from optconform.contract.spelling import parameters_of
from optconform.reference.settings import Settings

from ..adapters import APIS
from ..adapters.api import Api
from ..adapters.calls import CONSTRUCTING, PortError, calling
from ..analysis.errors import NoDevice, TargetError
from .blame import ADVICE, explain
from .hardware import Hardware

# What the method that takes a step is called, in one API or another.
_STEP_METHODS = (
    "step",
    "apply_gradients",
    "apply",
    "get_updates",
    "minimize",
    "update_one",
    "update",
)


@dataclass(frozen=True)
class Call:
    """How a class or function was called."""

    factory: Any
    positional: tuple[Any, ...]
    keywords: Mapping[str, Any]


class Builder:
    """Builds one optimizer at once, to learn its API, its class and what `build` reads of `h`."""

    def __init__(
        self, implementation: Implementation, h: Settings, name: str, hardware: Hardware
    ) -> None:
        self._build, self._device = implementation.build, hardware.device
        self.constructor = self._build if isinstance(self._build, Constructor) else None
        self.reads: set[str] = set()
        try:
            with calling(CONSTRUCTING):
                optimizer = self._example(_watched(h, self.reads))
        except PortError as raised:
            is_bare = self.constructor and not isinstance(raised.error, ImportError)
            advice = hardware.advice(raised, ADVICE if is_bare else "")
            text = explain(f"{name} cannot be constructed", raised.error, advice)
            raise (NoDevice if hardware.wanted_by(raised) else TargetError)(text) from raised
        self._class: Any = type(optimizer)
        self.api = require_api(optimizer, name)
        # A function, or a mere tuple of functions, has no constructor to speak of.
        self._is_opaque = isinstance(optimizer, tuple) or inspect.isfunction(optimizer)
        self._factory = self.constructor.factory if self.constructor else self._class
        own = {} if self._is_opaque else parameters_of(self._class)
        names = own if self._factory is self._class else parameters_of(self._factory)
        self.parameters = {**own, **names}
        call = self.call(h)
        # The arguments that `build` passes, by name.
        self.given = {**dict(zip(names, call.positional)), **call.keywords} if call else {}
        self.api = self.api.as_built_with(self.given)

    def _example(self, h: Settings) -> Any:
        _prepare_frameworks()
        try:
            built = self._build(h)
        except Exception:
            # Some ports can be constructed only in a graph.
            with contextlib.ExitStack() as scopes:
                for framework in _prepare_frameworks():
                    scopes.enter_context(framework.graph_scope())
                built = self._build(h)
        for framework in _prepare_frameworks():
            if not api_of(built):
                built = framework.complete(built, device=self._device)
        return built

    def build(self, h: Settings, arguments: Mapping[str, Any], *parameters: Any) -> Any:
        """`arguments` reach the constructor as if the port's user had passed them."""
        build, indirect = self._build, dict(arguments)
        if isinstance(build, Constructor) and arguments:
            own = [name for name in build.parameters if name in arguments]
            build = functools.partial(build, **{name: indirect.pop(name) for name in own})
        passing = _intercepted(self._class, indirect) if indirect else contextlib.nullcontext()
        with passing, calling(CONSTRUCTING):
            built = build(h)
            return self.api.framework.complete(built, *parameters) if parameters else built

    def call(self, h: Settings) -> Call | None:
        """The call that `build` makes, if it can be seen."""
        if isinstance(self._build, Constructor):
            variables = (VARIABLES,) * self._build.takes_parameters
            return Call(self._factory, variables, self._build.arguments(h))
        if self._is_opaque or not inspect.isfunction(self._class.__init__):
            return None
        with _intercepted(self._class, {}) as calls:
            self._example(h)
        return calls[0] if calls else None


# Stands for the parameters in a `Call`.
VARIABLES: list[Any] = []


def api_of(optimizer: Any) -> Api | None:
    """From an optimizer or from its class."""
    return next((api for api in APIS if api.recognises(optimizer)), None)


def takes_steps(cls: type) -> bool:
    return any(callable(getattr(cls, method, None)) for method in _STEP_METHODS)


def require_api(optimizer: Any, name: str) -> Api:
    api = api_of(optimizer)
    if api:
        return api
    cls = optimizer if isinstance(optimizer, type) else type(optimizer)
    *others, last = dict.fromkeys(api.framework.name for api in APIS if isinstance(api.base, str))
    known = f"{', '.join(others)} or {last}"
    named = any(re.search("optimi[sz]er", base.__name__, re.IGNORECASE) for base in cls.__mro__)
    if named or takes_steps(cls):
        raise TargetError(
            f"{name} is an optimizer of an API that has no adapter here: {cls.__name__} derives "
            f"from no optimizer class of {known}. Wrap it in a class with a method "
            "step(weights, gradients) on NumPy arrays, or check it through `optconform vectors`."
        )
    raise TargetError(f"{name} is no optimizer of {known}: it makes a {cls.__name__}")


def _prepare_frameworks() -> list[Any]:
    """Those that are in use. A port may import its own as late as in `build`."""
    frameworks = dict.fromkeys(api.framework for api in APIS)
    in_use = [framework for framework in frameworks if framework.module in sys.modules]
    for framework in in_use:
        framework.prepare()
    return in_use


@contextlib.contextmanager
def _intercepted(cls: Any, more: Mapping[str, Any]) -> Iterator[list[Call]]:
    """Note each call of `cls`, and add arguments to it."""
    calls, construct = [], cls.__init__
    names = list(inspect.signature(construct).parameters)[1:]

    @functools.wraps(construct)
    def intercept(self: Any, *positional: Any, **keywords: Any) -> None:
        calls.append(Call(cls, positional, keywords))
        given = dict(zip(names, positional))
        positional = (*(more.get(name, x) for name, x in given.items()), *positional[len(given) :])
        construct(self, *positional, **{**keywords, **{n: more[n] for n in more if n not in given}})

    with mock.patch.object(cls, "__init__", intercept):
        yield calls


def _watched(settings: Settings, reads: set[str]) -> Settings:
    """A copy of `settings` that notes which of its attributes are read."""

    def note(self: Settings, name: str) -> Any:
        reads.add(name)
        return object.__getattribute__(self, name)

    twin: Settings = object.__new__(
        type(type(settings).__name__, (type(settings),), {"__getattribute__": note})
    )
    vars(twin).update(vars(settings))
    return twin
