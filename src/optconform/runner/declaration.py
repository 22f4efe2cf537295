"""Declare a check, with the axes along which its cases vary."""

from __future__ import annotations

import enum
import functools
import importlib
import pkgutil
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Mapping, Sequence

from ..adapters.capabilities import Capability, Role
from ..hyperparameters import Setting
from ..port.port import Port
from ..trial import Path

FLOATS = ("float32", "float64", "float16")
EVERY_MODE = (Role.ORDINARY,)
DISTINCT_MODES = (Role.DISTINCT,)
# For checks in which the other modes can show nothing that these do not.
MAIN_MODES = (Role.DISTINCT, Role.TRACED)
# A report leads with the earliest failure, so the plainest checks come first.
_LEADING_TOPICS = ["test_dense", "test_laws", "test_sparse", "test_values"]
_CLOSING_TOPICS = ["test_life", "test_options", "test_pairs"]


class Basis(enum.Enum):
    """What can judge a check."""

    # A rule, or else the optimizer that was named with --against.
    FORMULA = enum.auto()
    # Those, or else the laws: its own run in the usual mode, in float32.
    STRONGEST = enum.auto()
    # Only a rule's bound.
    RULE = enum.auto()
    # Only the optimizer that was named with --against.
    OTHER_PORT = enum.auto()
    # The optimizer's rule, if it has one, and its own plain run, bit for bit.
    EXACT_LAW = enum.auto()
    # The optimizer's rule, or else its own plain run, within its rounding noise.
    LAW = enum.auto()
    # Its own plain run alone, bit for bit, for inputs on which that may be far from its rule.
    OWN_RUN = enum.auto()

    @property
    def is_law(self) -> bool:
        return self in (Basis.EXACT_LAW, Basis.LAW, Basis.OWN_RUN)

    def serves(self, port: Port) -> bool:
        """Whether a check on this basis runs for this optimizer."""
        if port.rule_name:
            return self is not Basis.OTHER_PORT
        needs_formula = not self.is_law and self is not Basis.STRONGEST
        return not needs_formula or (self is not Basis.RULE and bool(port.against))


@dataclass(frozen=True, eq=False)
class Check:
    """A function that runs as a check, with a case for each point in the product of its axes.

    Attributes:
        headline: What is wrong when it fails.
        paths: The kinds of gradient.
        in_full: Whether a mode that the optimizer lacks is listed as skipped.
        settings: From the optimizer's settings to the hyperparameters to change, one in each case.
        extras: More axes, each an argument of the function: its values, or a function from the
            optimizer to those. `check` takes them as keywords.
        combinations: Gives the cases one by one, in place of the product. Each sets any of path,
            dtype, mode, setting, options and the extras. The report then names the smallest one
            that fails, which has the options that the check `keeps`.
        basis: What can judge it, and so for which optimizers it runs.
        as_given: Whether a class with a rule is built as it is without one, at its own defaults.
        aliases: More names that select some of its cases, each with a test of the `Plan`.
        quick: A test of the `Plan` for the cases that `--quick` keeps, and that run first.
        hazard: A remedy, which makes any failure a hazard. `hazard_if_raises` does so only for
            exceptions.
        depends_on: The plainer checks and capabilities that it builds on, or a function from the
            extras to those. If one of them fails in the same way, the report lists this failure
            under that one. If the user declines one, this is declined too.
        is_basic: Whether it is a check of the plain update.
        evidence_for: What needs it to pass: see `verdicts.missing_evidence`.
        patience: How many times `--timeout` one call into the optimizer may take.
    """

    function: Callable[..., Any]
    headline: str
    paths: Sequence[Path] = (Path.DENSE, Path.SPARSE)
    dtypes: Sequence[str] = ("float32",)
    modes: Sequence[Role] = (Role.USUAL,)
    needs: Sequence[Capability] = ()
    settings: Callable[[Any], Sequence[Setting | None]] | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)
    combinations: Callable[[Port], Iterable[Mapping[str, Any]]] | None = None
    keeps: Sequence[str] = ()
    in_full: bool = False
    basis: Basis = Basis.FORMULA
    as_given: bool = False
    aliases: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    quick: Callable[[Any], object] | None = None
    hazard: str | None = None
    hazard_if_raises: str | None = None
    depends_on: Sequence[str] | Callable[..., Sequence[str]] = ()
    is_basic: bool = False
    evidence_for: str | None = None
    patience: int = 1

    @property
    def name(self) -> str:
        return self.function.__name__[len("test_") :]

    @property
    def order(self) -> tuple[Any, ...]:
        topic = self.function.__module__.rpartition(".")[2]
        rank = [*_LEADING_TOPICS, topic].index(topic) + (topic in _CLOSING_TOPICS)
        return rank, topic, self.function.__code__.co_firstlineno


def check(headline: str, **options: Any) -> Callable[..., Callable[..., Any]]:
    """Make a function a check. The options are the attributes of `Check`, and its extra axes."""
    known = {name: options.pop(name) for name in Check.__annotations__ if name in options}

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        vars(function)["optconform_check"] = Check(function, headline, extras=options, **known)
        return function

    return declare


@functools.lru_cache(maxsize=None)
def all_checks() -> dict[str, Check]:
    """Return the checks in `conformance/` by name, the plainest first."""
    package = importlib.import_module("optconform.conformance")
    topics = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    functions = [x for topic in topics for x in vars(importlib.import_module(topic.name)).values()]
    checks = [x.optconform_check for x in functions if hasattr(x, "optconform_check")]
    return {found.name: found for found in sorted(checks, key=lambda found: found.order)}
