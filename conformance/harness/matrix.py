"""Declare a check with its axes, and expand it into the cases that suit a port."""

from __future__ import annotations

import importlib
import itertools
import pkgutil
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Mapping, Sequence

from optconform import conformance
from optconform.conformance.harness.apis import APIS
from optconform.conformance.harness.case import Case
from optconform.conformance.harness.outcomes import TargetError
from optconform.conformance.harness.port import Port

FLOATS = ("float32", "float64", "float16")
PATHS = ("dense", "sparse")
# Stand-ins for the modes of whichever API the port has.
FIRST_MODE, DISTINCT_MODES, EVERY_MODE = ("first",), ("distinct",), ("every",)
# For checks in which a session can show nothing that a function and a ref variable do not.
MAIN_MODES = ("distinct", "function")
UNTRACED = ("eager", "loop", "foreach", "fused")
FASTEST_MODE = ("session", "loop", "jit")

# A report leads with the earliest failure, so the plainest checks come first.
_LEADING_TOPICS = ["test_dense", "test_sparse", "test_values"]

CheckFunction = Callable[..., None]


@dataclass(frozen=True)
class Check:
    function: CheckFunction
    headline: str
    paths: Sequence[str]
    dtypes: Sequence[str]
    modes: Sequence[str]
    needs: Sequence[str]
    extras: Mapping[str, Any]
    hazard: str | None
    hazard_if_raises: str | None

    @property
    def name(self) -> str:
        return self.function.__name__[len("test_") :]

    @property
    def order(self) -> list[Any]:
        topic = self.function.__module__.rpartition(".")[2]
        rank = [*_LEADING_TOPICS, topic].index(topic)
        return [rank, topic, self.function.__code__.co_firstlineno]

    def cases(self, port: Port, seed: int = 0) -> Iterator[Case]:
        api = port.api
        named = {"first": api.modes[:1], "distinct": api.distinct_modes, "every": api.modes}
        modes = dict.fromkeys(mode for word in self.modes for mode in named.get(word, [word]))
        extras = [axis(port.rule) if callable(axis) else axis for axis in self.extras.values()]
        axes = itertools.product(self.paths, self.dtypes, modes, *extras)
        for path, dtype, mode, *values in axes:
            case = Case(self, port, path, dtype, mode, dict(zip(self.extras, values)), seed)
            if api.knows(case.words):
                yield case


def check(
    headline: str,
    *,
    paths: Sequence[str] = PATHS,
    dtypes: Sequence[str] = ("float32",),
    modes: Sequence[str] = FIRST_MODE,
    needs: Sequence[str] = (),
    hazard: str | None = None,
    hazard_if_raises: str | None = None,
    **extras: Any,
) -> Callable[[CheckFunction], CheckFunction]:
    """Make a function a check, with a case for each point in the product of its axes.

    `headline` says what is wrong when it fails. `needs` are words of the API table or optional
    hyperparameters. `hazard` is a remedy, and makes any failure a hazard; `hazard_if_raises`
    does so only for exceptions. Each of `extras` is one more axis and argument: a sequence, or a
    function from the rule to one.
    """

    def declare(function: CheckFunction) -> CheckFunction:
        vars(function)["optconform_check"] = Check(
            function, headline, paths, dtypes, modes, needs, extras, hazard, hazard_if_raises
        )
        return function

    return declare


def all_checks() -> list[Check]:
    topics = [m.name for m in pkgutil.iter_modules(conformance.__path__) if m.name[:5] == "test_"]
    modules = [importlib.import_module(f"{conformance.__name__}.{topic}") for topic in topics]
    functions = [value for module in modules for value in vars(module).values()]
    checks = [f.optconform_check for f in functions if hasattr(f, "optconform_check")]
    return sorted(checks, key=lambda found: found.order)


def require_known_words(port: Port) -> None:
    """A misspelt key would quietly select nothing."""
    cases = [case for found in all_checks() for case in found.cases(port)]
    known = {word for case in cases for word in case.words}
    known.update(word for api in APIS for word in api.words)
    for key in [*port.implementation.unsupported, *port.implementation.known_failures]:
        for word in set(key.split()) - known:
            axes = sorted({word for case in cases for word in case.axes if word.isalnum()})
            raise TargetError(
                f"{port.name}: {word!r} selects no case; use a check's name or {', '.join(axes)}"
            )
