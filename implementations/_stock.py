"""Register a framework's own optimizers by the names of their classes."""

from __future__ import annotations

from typing import Any

from optconform import Implementation, reference

# A rule's class has the rule's own name, in one letter case or another, or else one of these.
_OTHER_NAMES = {"AMSGrad": "Adam"}
_RULES = [
    *("Adam", "AMSGrad", "RAdam", "AdamW", "SGD", "RMSprop", "Adagrad", "Adadelta", "Adamax"),
    *("NAdam", "Lion", "AdaBelief", "LAMB", "Adafactor", "Muon", "ASGD", "Rprop", "FTRL"),
    *("LARS", "Yogi", "NovoGrad", "Adan", "ScheduleFreeAdamW"),
]


def namesakes(module: Any, name: str | None = None) -> list[Implementation]:
    """One for each rule that `module` has a class or function for."""
    members = {
        member.lower(): member for member in dir(module) if callable(getattr(module, member))
    }
    found = []
    for rule in _RULES:
        member = members.get(rule.lower()) or members.get(_OTHER_NAMES.get(rule, "").lower())
        if member:
            optimizer = getattr(module, member)
            found.append(Implementation.from_class(optimizer, getattr(reference, rule), name=name))
    return found
