"""Declare a check, with the axes along which its cases vary."""

from __future__ import annotations

import enum
import importlib
import pkgutil
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Mapping, Optional, Sequence, Union

from ..adapters.capabilities import Capability, Role
from ..analysis.settings import Setting
from ..analysis.trial import Path
from ..ports.port import Port

CHECKS = "optconform.conformance"

FLOATS = ("float32", "float64", "float16")
EVERY_MODE = (Role.ORDINARY,)
DISTINCT_MODES = (Role.DISTINCT,)
# For checks in which the other modes can show nothing that these do not.
MAIN_MODES = (Role.DISTINCT, Role.TRACED)

# Any check that fails with the plain update gets that update's headline.
BASIC_HEADLINES = {
    Path.DENSE: "the update does not follow the rule",
    Path.SPARSE: "the sparse update is not the rule's",
    Path.REPEATS: "repeated indices are not summed",
}
FREE_RUNNING = "the update is wrong when the weights are not reset between steps"

# A report leads with the earliest failure, so the plainest checks come first.
_LEADING_TOPICS = ["test_dense", "test_laws", "test_sparse", "test_values"]
_CLOSING_TOPICS = ["test_life", "test_options"]

CheckFunction = Callable[..., None]
# None among them is a case that changes no hyperparameter.
Settings = Callable[[Any], Sequence[Optional[Setting]]]
Axis = Union[Sequence[Any], Callable[[Port], Sequence[Any]]]
# Points that are not a product. Each sets any of path, dtype, mode, options and the extra axes.
Combinations = Callable[[Port], Iterable[Mapping[str, Any]]]


class Basis(enum.Enum):
    """What can judge a check."""

    # A rule, or else the port that was named with --against.
    FORMULA = enum.auto()
    # Only a rule's bound.
    RULE = enum.auto()
    # Only the port that was named with --against.
    OTHER_PORT = enum.auto()
    # The port's rule, if it has one, and its own plain run, bit for bit.
    EXACT_LAW = enum.auto()
    # The port's rule, or else its own plain run, within its rounding noise.
    LAW = enum.auto()
    # The same, for a law that a rule's other checks already imply.
    LAW_WITHOUT_RULE = enum.auto()

    @property
    def is_law(self) -> bool:
        return self in (Basis.EXACT_LAW, Basis.LAW, Basis.LAW_WITHOUT_RULE)

    def serves(self, port: Port) -> bool:
        if port.rule_name:
            return self not in (Basis.OTHER_PORT, Basis.LAW_WITHOUT_RULE)
        return self.is_law or (self is not Basis.RULE and bool(port.against))


@dataclass(frozen=True, eq=False)
class Check:
    function: CheckFunction
    headline: str
    paths: Sequence[Path]
    dtypes: Sequence[str]
    modes: Sequence[Role]
    needs: Sequence[Capability]
    settings: Settings
    extras: Mapping[str, Axis]
    combinations: Combinations | None
    hazard: str | None
    hazard_if_raises: str | None
    is_basic: bool
    in_full: bool
    basis: Basis
    keeps: Sequence[str]

    def __post_init__(self) -> None:
        for values, kind in [(self.paths, Path), (self.modes, Role), (self.needs, Capability)]:
            if not all(isinstance(value, kind) for value in values):
                raise TypeError(f"{self.name}: expected members of {kind.__name__}, not {values}")

    @property
    def name(self) -> str:
        return self.function.__name__[len("test_") :]

    @property
    def order(self) -> tuple[Any, ...]:
        topic = self.function.__module__.rpartition(".")[2]
        rank = [*_LEADING_TOPICS, topic].index(topic) + (topic in _CLOSING_TOPICS)
        return rank, topic, self.function.__code__.co_firstlineno


def check(
    headline: str,
    *,
    paths: Sequence[Path] = (Path.DENSE, Path.SPARSE),
    dtypes: Sequence[str] = ("float32",),
    modes: Sequence[Role] = (Role.USUAL,),
    needs: Sequence[Capability] = (),
    settings: Settings = lambda rule: [None],
    hazard: str | None = None,
    hazard_if_raises: str | None = None,
    is_basic: bool = False,
    in_full: bool = False,
    basis: Basis = Basis.FORMULA,
    combinations: Combinations | None = None,
    keeps: Sequence[str] = (),
    **extras: Axis,
) -> Callable[[CheckFunction], CheckFunction]:
    """Make a function a check, with a case for each point in the product of its axes.

    Paths after the first are tried only in the first mode, and a mode that the port lacks is
    not listed as skipped, unless the product is `in_full`.
    `headline` says what is wrong when it fails. Each of `settings` changes one hyperparameter in
    the case's inputs. `hazard` is a remedy, and makes any failure a hazard; `hazard_if_raises`
    does so only for exceptions. A check `is_basic` if its failure accounts for those of others.
    Each of `extras` is one more axis and an argument: its values, or a function from the port
    to them. `combinations` gives the cases one by one instead, and the report then names the
    smallest that fails, which has the options that the check `keeps`. Its `basis` says what can
    judge it, and so for which ports it runs.
    """

    def declare(function: CheckFunction) -> CheckFunction:
        axes = paths, dtypes, modes, needs, settings, extras, combinations
        kind = hazard, hazard_if_raises, is_basic, in_full or is_basic, basis, keeps
        vars(function)["optconform_check"] = Check(function, headline, *axes, *kind)
        return function

    return declare


def all_checks() -> list[Check]:
    package = importlib.import_module(CHECKS)
    topics = pkgutil.iter_modules(package.__path__, f"{CHECKS}.")
    modules = [importlib.import_module(x.name) for x in topics if ".test_" in x.name]
    functions = [value for module in modules for value in vars(module).values()]
    checks = [f.optconform_check for f in functions if hasattr(f, "optconform_check")]
    return sorted(checks, key=lambda found: found.order)
