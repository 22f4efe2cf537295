"""A conformance suite for gradient optimizers.

Public: the names in `__all__`, the optimizers in `implementations.fused`, the command line and the
pytest options. Every other module is private.
"""

import importlib
import random
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import reference
    from ._compare.results import Comparison, RecipeComparison
    from .adapters.trainer import Recipe
    from .api import Report, check, compare, identify
    from .errors import TargetError
    from .port import Implementation
    from .port.identification import Identification
    from .runner.own_checks import CheckRun
    from .testing import cases, parametrize_with_checks
    from .verdicts import Finding

__version__ = "0.3.0"
__all__ = [
    "CheckRun",
    "Comparison",
    "Finding",
    "Identification",
    "Implementation",
    "Recipe",
    "RecipeComparison",
    "Report",
    "TargetError",
    "cases",
    "check",
    "compare",
    "identify",
    "parametrize_with_checks",
    "reference",
]

_HOMES = {
    "CheckRun": ".runner.own_checks",
    "Comparison": "._compare.results",
    "Finding": ".verdicts",
    "Identification": ".port.identification",
    "Implementation": ".port",
    "Recipe": ".adapters.trainer",
    "RecipeComparison": "._compare.results",
    "Report": ".api",
    "TargetError": ".errors",
    "cases": ".testing",
    "check": ".api",
    "compare": ".api",
    "identify": ".api",
    "parametrize_with_checks": ".testing",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use.

    Every pytest run imports this package for its plugin, and must not get NumPy with it.
    """
    if name == "reference":
        return importlib.import_module(".reference", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Some of the libraries below draw random numbers as they are imported.
    seed = random.getstate()
    try:
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
    finally:
        random.setstate(seed)
