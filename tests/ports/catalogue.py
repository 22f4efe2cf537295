"""Which ports there are, and what the suite must say of each."""

import importlib
from dataclasses import replace
from typing import NamedTuple

from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from optconform.runner.declaration import all_checks
from optconform.suite import Run

CHECKS = all_checks()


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
        options = {x: getattr(self.cls, x) for x in ("hardware", "against") if hasattr(self.cls, x)}
        return new_port(self.cls.implementation(), self.name, **options)


def new_port(implementation, name="port", **options):
    """Load and probe an `Implementation`. The options are those of `Selection`."""
    (port,) = load_ports([replace(implementation, name=name)], Selection(**options))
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


def judge(plans):
    """The results of some cases of one port."""
    plans = list(plans)
    run = Run([plans[0].subject], seed=plans[0].seed)
    by_name = {plan.name: plan for plan in run.plans}
    return [run.judge(by_name[plan.name]) for plan in plans]


def results(port, checks, seed=0):
    """Run checks in this process, one case at a time."""
    run = Run([port], seed=seed)
    for name in checks:
        for plan in run.plans_of(CHECKS[name]):
            yield plan, run.judge(plan)
