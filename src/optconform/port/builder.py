"""Construct an optimizer, with more arguments than its `build` passes if need be."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import traceback
from dataclasses import dataclass
from typing import Any, Iterator, Mapping
from unittest import mock

from optconform.reference.settings import Settings

from ..adapters import APIS
from ..adapters.api import Api
from ..adapters.calls import CONSTRUCTING, FRAMEWORKS, calling
from ..adapters.trainer import Recipe, listed
from ..errors import PortError, TargetError
from ..spelling import parameters_of, takes_any_keyword
from ..unreached import Source, source_of
from . import Implementation
from .constructor import Constructor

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
ADVICE = (
    "Pass what it lacks with --arg NAME=VALUE, or check a function of `params` or `model` that "
    "sets it up"
)


def is_for_keras_2(factory: Any, error: BaseException) -> bool:
    """Whether a class of Keras 3 that fails uses names that only Keras 2 has.

    A function's class is found among the frames that raised.
    """
    cause = getattr(error.__cause__, "__cause__", None)
    frames = [frame for frame, _ in traceback.walk_tb(cause and cause.__traceback__)]
    classes = [factory, *(type(frame.f_locals.get("self")) for frame in frames)]
    bases = [base for cls in classes for base in getattr(cls, "__mro__", ())]
    methods = [x.__code__ for base in bases for x in vars(base).values() if inspect.isfunction(x)]
    used = {name for code in methods for name in (code.co_name, *code.co_names)}
    is_keras_3 = any(x.__name__ in ("BaseOptimizer", "LegacyOptimizerWarning") for x in bases)
    return is_keras_3 and bool(
        used & {"_resource_apply_dense", "_set_hyper", "_build_learning_rate"}
    )


def advice_on(error: PortError, device: str | None, otherwise: str = ADVICE) -> str:
    """Return a hint for an optimizer that cannot start. Its words may suggest an option."""
    text = str(error).lower()
    if "process group" in text:
        return "If it needs a process group, pass --ranks 2"
    named = re.search(r"(?<![a-z])(mps|xpu|tpu|hpu|npu)(?![a-z])", text)
    # A bare `assert` says nothing of what it wants.
    may_want_one = named or re.search(
        r"cuda|gpu|nvidia|rocm|triton|accelerator|driver|cpu|^assertionerror$", text
    )
    hint = f"If it needs an accelerator, pass --device {named[0] if named else 'cuda'}"
    return hint if may_want_one and not device else otherwise


@dataclass(frozen=True)
class Call:
    """How a class or function was called."""

    factory: Any
    positional: tuple[Any, ...]
    keywords: Mapping[str, Any]


class Builder:
    """Builds one optimizer at once, to learn its API, its class and what `build` reads of `h`.

    `unlisted` has the options that it takes through `**kwargs`. Those with a value are always on.
    """

    def __init__(
        self,
        implementation: Implementation,
        h: Settings,
        name: str,
        device: str | None,
        unlisted: Mapping[str, Any],
    ) -> None:
        self._build, self._device = implementation.build, device
        self.constructor = self._build if isinstance(self._build, Constructor) else None
        self.reads: set[str] = set()
        try:
            with calling(CONSTRUCTING):
                optimizer = self._example(_watched(h, self.reads))
        except PortError as raised:
            bare = None if isinstance(raised.__cause__, ImportError) else self.constructor
            advice = ADVICE if bare else ""
            if bare and set(bare.asked) - set(bare.parameters):
                advice = f"Its arguments are {', '.join(bare.parameters)}"
            why = raised.in_full(advice_on(raised, device, advice))
            raise TargetError(f"{name} cannot be constructed: {why}", why) from raised
        self._class: Any = type(optimizer)
        self.api = require_api(optimizer, name)
        # A function, or a mere tuple of functions, has no constructor to speak of.
        self._is_opaque = isinstance(optimizer, tuple) or inspect.isfunction(optimizer)
        self._factory = self.constructor.factory if self.constructor else self._class
        own = self._own = {} if self._is_opaque else parameters_of(self._class)
        names = own if self._factory is self._class else parameters_of(self._factory)
        self.parameters = {**own, **names}
        call = self.call(h)
        # The arguments that `build` passes, by name.
        self.given = {**dict(zip(names, call.positional)), **call.keywords} if call else {}
        self.api = self.api.as_built_with(self.given)
        self.unlisted = unlisted
        self.given = {**{name: x for name, x in unlisted.items() if x}, **self.given}
        for each in (*self.given, *unlisted):
            kind = inspect.Parameter.KEYWORD_ONLY
            self.parameters.setdefault(each, inspect.Parameter(each, kind, default=None))

    @property
    def name(self) -> str | None:
        """The name of the class or function that makes the optimizer, unless that is a lambda."""
        name = getattr(getattr(self._maker, "func", self._maker), "__name__", "")
        return name if name.isidentifier() else None

    @property
    def module(self) -> str:
        return str(getattr(self._maker, "__module__", ""))

    @property
    def _maker(self) -> Any:
        return self._build if self._is_opaque and not self.constructor else self._factory

    @property
    def source(self) -> Source:
        """Where the optimizer's code lies. A `build` function counts only if there is no class."""
        return source_of(self._maker, None if self._is_opaque else self._class)

    def _example(self, h: Settings) -> Any:
        """Build one optimizer on sample weights."""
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
        """Build an optimizer. `arguments` reach the constructor as if its user had passed them."""
        build, indirect = self._build, dict(arguments)
        if isinstance(build, Constructor) and arguments:
            # A function's `**kwargs` get what its class does not name.
            unlisted = set(arguments) - set(self._own) if takes_any_keyword(build.factory) else ()
            own = [name for name in arguments if name in build.parameters or name in unlisted]
            build = functools.partial(build, **{name: indirect.pop(name) for name in own})
        passing = _intercepted(self._class, indirect) if indirect else contextlib.nullcontext()
        with passing, calling(CONSTRUCTING):
            built = build(h)
            return self.api.framework.complete(built, *parameters) if parameters else built

    def call(self, h: Settings) -> Call | None:
        """Return the call that `build` makes, if it can be seen."""
        if isinstance(self._build, Constructor):
            # An empty list stands for the weights.
            return Call(
                self._factory, ([],) * self._build.takes_parameters, self._build.arguments(h)
            )
        if self._is_opaque or not inspect.isfunction(self._class.__init__):
            return None
        with _intercepted(self._class, {}) as calls:
            self._example(h)
        return calls[0] if calls else None


def api_of(optimizer: Any) -> Api | None:
    """Return the API of an optimizer or of its class, if it has an adapter."""
    return next((api for api in APIS if api.recognises(optimizer)), None)


def takes_steps(cls: type) -> bool:
    return any(callable(getattr(cls, method, None)) for method in _STEP_METHODS)


def require_api(optimizer: Any, name: str) -> Api:
    api = api_of(optimizer)
    if api:
        api.require_versions()
        return api
    parts = [optimizer.optimizer] if isinstance(optimizer, Recipe) else listed(optimizer)
    if any(api_of(x) for part in parts for x in listed(part)):
        raise TargetError(
            f"{name} returns a recipe, and `check` takes one optimizer. To compare it with another "
            "recipe, run `optconform compare A B --steps N`"
        )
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
    """Prepare and return the frameworks in use. `build` may be the first to import one."""
    in_use = [framework for framework in FRAMEWORKS if framework.module in sys.modules]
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
    """Return a copy of `settings` that notes which of its attributes are read."""

    def note(self: Settings, name: str) -> Any:
        reads.add(name)
        return object.__getattribute__(self, name)

    twin: Settings = object.__new__(
        type(type(settings).__name__, (type(settings),), {"__getattribute__": note})
    )
    vars(twin).update(vars(settings))
    return twin
