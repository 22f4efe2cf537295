"""A conformance suite for gradient optimizers.

Public: `Implementation`, `reference`, the optimizers in `implementations.fused`, the command line
and the pytest options. Every other module is private.
"""

from optconform import reference
from optconform._contract import Implementation

__all__ = ["Implementation", "reference"]
