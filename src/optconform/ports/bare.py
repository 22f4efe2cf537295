"""A class or function that says nothing of a rule, and the ports that can be made of it."""

from __future__ import annotations

from typing import Any, Mapping

from optconform.contract.constructor import Constructor, UnmatchedArguments
from optconform.contract.fixing import fixed_arguments
from optconform.contract.implementation import Implementation
from optconform.reference import Rule

from ..analysis.errors import TargetError
from .arguments import assignments, suited_to
from .builder import api_of, require_api
from .port import Port
from .selection import Selection, label_of, name_of


class BareClass:
    def __init__(self, target: Any, factory: Any, selection: Selection) -> None:
        self.label, self.name = label_of(target), name_of(factory)
        if api_of(factory) and not isinstance(factory, type):
            raise TargetError(
                f"{self.label} is one optimizer; name the class or function that makes it"
            )
        if not callable(factory):
            kind = "no optimizer class or Implementation"
            raise TargetError(f"{self.label} is {kind}: it is {factory!r:.60}")
        if isinstance(factory, type):
            require_api(factory, self.label)
        self.target, self.factory, self.selection = target, factory, selection
        self.given = suited_to(factory, assignments(selection.arguments), self.label)
        self._ports: dict[object, Port] = {}

    def tried_as(self, rule: type[Rule], switches: bool = False, foreign: bool = False) -> Port:
        """A declared departure is a part of the formula. Other variants are left to the steps."""
        selection, errors = self.selection.suiting(rule, only_departures=True), []
        choices = fixed_arguments(
            self.factory, rule, self.given, switches=switches, foreign=foreign
        )
        for fixed in choices:
            try:
                return self.port(rule, fixed, selection)
            except TargetError as error:
                errors.append(error)
        raise errors[0]

    def without_rule(self) -> Port:
        try:
            constructor = Constructor.without_rule(self.factory, self.given)
        except UnmatchedArguments as error:
            raise lacking(self.label, error) from None
        implementation = Implementation(None, constructor)
        return self.selection.suiting(None).port(implementation, self.target, is_bare=True)

    def port(self, rule: type[Rule], fixed: Mapping[str, Any], selection: Selection) -> Port:
        key = rule, repr(fixed), repr(assignments(selection.variants))
        if key not in self._ports:
            implementation = Implementation(rule, Constructor(self.factory, rule, fixed))
            self._ports[key] = selection.port(implementation, self.target, is_bare=True)
        return self._ports[key]


def lacking(label: str, error: UnmatchedArguments) -> TargetError:
    if not error.required:
        return TargetError(str(error))
    wraps = any("optim" in name for name in error.required)
    how = "check a function of `params` that builds both" if wraps else "pass --arg NAME=VALUE"
    return TargetError(
        f"{label} cannot be built: it requires {' and '.join(error.required)}; {how}"
    )
