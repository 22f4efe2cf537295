"""Find the options that a port's constructor offers, and the arguments that no case will try."""

from __future__ import annotations

from typing import Any

from optconform.contract.constructor import plain
from optconform.reference import Rule
from optconform.reference.options import Option, options_for

from .builder import Builder


class Offer:
    """`arguments` names each option's argument. The `standing` ones are on in every case."""

    def __init__(self, builder: Builder, rule: type[Rule]) -> None:
        self._builder = builder
        self.arguments: dict[Option, str] = {}
        self.standing: list[Option] = []
        self.optional: list[Option] = []
        for option in options_for(rule):
            spellings = set(map(plain, option.spellings))
            name = next((name for name in builder.parameters if plain(name) in spellings), None)
            if name is None:
                continue
            self.arguments[option] = name
            if name not in builder.given:
                self.optional.append(option)
            elif is_on(builder.given[name]):
                self.standing.append(option)
        rivalries = {option.rivalry for option in self.standing} - {None}
        self.optional = [option for option in self.optional if option.rivalry not in rivalries]

    @property
    def untried(self) -> list[str]:
        builder = self._builder
        tried = {*builder.given, *map(self.arguments.get, self.optional), "params", "name"}
        tried.update(name for mode in builder.api.modes for name in mode.arguments)
        return [
            name
            for name, p in builder.parameters.items()
            if name not in tried and p.default is not p.empty
        ]


def is_on(value: Any) -> bool:
    return isinstance(value, (bool, int, float)) and bool(value)
