"""Which ports there are, and what the suite must say of each."""

import importlib
from typing import NamedTuple

from optconform.harness.declaration import all_checks
from optconform.harness.expansion import plans_of
from optconform.harness.judge import judge
from optconform.ports.against import pair
from optconform.ports.hardware import ONE_CPU
from optconform.ports.probing import new_port

CHECKS = {check.name: check for check in all_checks()}


class Entry(NamedTuple):
    cls: type
    # For a faulty port: the check that must catch it, and words from its true cause.
    check: str = ""
    cause: str = ""
    # For a correct port: the variants that it must be found to have.
    variants: dict = {}  # noqa: RUF012

    @property
    def name(self):
        return self.cls.__name__

    def port(self):
        hardware = getattr(self.cls, "hardware", ONE_CPU)
        port = new_port(self.cls.implementation(), self.name, hardware=hardware)
        if hasattr(self.cls, "against"):
            pair(port, self.cls.against)
        return port


def caught_by(check, cause=""):
    def mark(cls):
        cls.entry = Entry(cls, check, cause)
        return cls

    return mark


def found_as(**variants):
    def mark(cls):
        cls.entry = Entry(cls, variants=variants)
        return cls

    return mark


def entries(*modules):
    found = (importlib.import_module(f"tests.ports.{name}") for name in modules)
    classes = [
        cls
        for m in found
        for cls in vars(m).values()
        if getattr(cls, "__module__", None) == m.__name__
    ]
    return [cls.entry for cls in classes if "entry" in vars(cls)]


def correct():
    return entries("correct", "torch_correct", "torch_rules")


def lawful():
    return entries("lawful")


def wrong_formulas():
    return entries("wrong_formulas")


def faulty():
    return entries(
        "wrong_formulas",
        "wrong_inputs",
        "wrong_settings",
        "wrong_state",
        "torch_wrong_life",
        "torch_wrong_inputs",
        "torch_wrong_rules",
        "torch_wrong_settings",
        "reported",
        "lawless",
        "devices",
        "few_bits",
        "torch_shards",
    )


def hazardous():
    return entries("hazardous", "torch_hazardous", "lawless_hazardous", "torch_shards_hazardous")


def results(port, checks, seed=0):
    """Run checks in this process, one case at a time."""
    for name in checks:
        for case in plans_of(CHECKS[name], port, seed):
            yield case, judge(case)
