"""The suite under pytest.

This module has the options, under their names for pytest and for `check`.
"""

from __future__ import annotations

import argparse
import math
from typing import Any, Callable

# Eleven days. The system's timers overflow not far beyond.
_LONGEST_WAIT = 1e6


def seconds(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number of seconds")
    return min(value, _LONGEST_WAIT)


def _repeated(metavar: str, help: str) -> dict[str, Any]:
    return {"action": "append", "default": [], "metavar": metavar, "help": help}


OPTIONS: dict[str, dict[str, Any]] = {
    "rule": {
        "metavar": "RULE",
        "help": "a rule's name, such as adam, adamw, sgd or muon, or file.py:YourRule; "
        "none for the laws alone",
    },
    "against": {
        "metavar": "TARGET",
        "help": "a plain implementation whose steps stand in for a formula",
    },
    "against-arg": _repeated("NAME=VALUE", "a fixed argument for the plain implementation alone"),
    "alias": _repeated("OURS=THEIRS", "the plain implementation's name for an argument"),
    "arg": _repeated("NAME=VALUE", "a fixed argument for a bare class's constructor"),
    "variant": _repeated("NAME=VALUE", "enforce a variant, such as epsilon_style=hat"),
    "unsupported": _repeated(
        "WORDS[=REASON]", "decline the cases with these words, such as sparse"
    ),
    "device": {"metavar": "NAME", "help": "run every case on this device, such as cuda or mps"},
    "ranks": {"type": int, "metavar": "N", "help": "add the cases that shard over N ranks"},
    "baseline": {
        "metavar": "FILE",
        "help": "fail only on faults that this earlier --json report lacks",
    },
    "quick": {"action": "store_true", "help": "run only the cases that are likeliest to fail"},
    "strict": {"action": "store_true", "help": "fail on hazards too"},
    "seed": {"type": int, "default": 0, "metavar": "N", "help": "use other inputs (default: 0)"},
    "require-gpu": {"action": "store_true", "help": "fail, not skip, where there is no GPU"},
    "timeout": {
        "type": seconds,
        "metavar": "SECONDS",
        "help": "a call into the optimizer that takes longer has hung",
    },
    "json": {"metavar": "FILE", "help": "write the report as JSON"},
    "html": {"metavar": "FILE", "help": "write the report as one page (needs the html extra)"},
    "script": {"metavar": "FILE", "help": "write a stand-alone script for the first fault"},
}


def add_options(add: Callable[..., Any], prefix: str, *names: str) -> None:
    for name in names or OPTIONS:
        add(f"--{prefix}{name}", dest=f"impl_{name}".replace("-", "_"), **OPTIONS[name])


def spell(options: Any, prefix: str, *names: str) -> list[str]:
    """Turn parsed options back into arguments."""
    arguments = []
    for name in names or OPTIONS:
        value = getattr(options, f"impl_{name}".replace("-", "_"))
        if value is True:
            arguments.append(f"--{prefix}{name}")
        elif value:
            values = value if isinstance(value, list) else [value]
            arguments += [f"--{prefix}{name}={each}" for each in values]
    return arguments
