"""A conformance suite for gradient optimizers.

Public: the names in `__all__`, the optimizers in `implementations.fused`, the command line and the
pytest options. Every other module is private.
"""

import importlib
import random
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import reference
    from ._api.checking import check, compare, identify
    from ._api.parametrizing import parametrize_with_checks
    from ._api.results import Report
    from ._compare.recipes.results import RecipeComparison
    from ._compare.results import Comparison
    from .analysis.errors import TargetError
    from .analysis.findings import Finding
    from .contract.implementation import Implementation
    from .contract.recipe import Recipe
    from .ports.identification import Identification

__all__ = [
    "Comparison",
    "Finding",
    "Identification",
    "Implementation",
    "Recipe",
    "RecipeComparison",
    "Report",
    "TargetError",
    "check",
    "compare",
    "identify",
    "parametrize_with_checks",
    "reference",
]

_HOMES = {
    "Comparison": "._compare.results",
    "Finding": ".analysis.findings",
    "Identification": ".ports.identification",
    "Implementation": ".contract.implementation",
    "Recipe": ".contract.recipe",
    "RecipeComparison": "._compare.recipes.results",
    "Report": "._api.results",
    "TargetError": ".analysis.errors",
    "check": "._api.checking",
    "compare": "._api.checking",
    "identify": "._api.checking",
    "parametrize_with_checks": "._api.parametrizing",
}


def __getattr__(name: str) -> Any:
    """Every pytest run imports this package for its plugin, and must not get NumPy with it."""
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
