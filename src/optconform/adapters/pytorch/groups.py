"""Read and write hyperparameters in `param_groups`, under whichever keys a port has for them."""

from __future__ import annotations

from typing import Any, Mapping

import torch

from optconform.contract.constructor import plain, spellings_of
from optconform.reference import Rule
from optconform.reference.fields import own_options_of
from optconform.reference.options import options_in

from ...analysis.settings import changeable


class GroupKeys:
    """Found in a group that was built from `rule`, by their names and their values."""

    def __init__(self, group: Mapping[str, Any], rule: Rule) -> None:
        self._usual = group
        # For each hyperparameter its key, and its place if that holds a tuple.
        self.places: dict[str, tuple[str, int | None]] = {}
        for field in changeable(rule):
            spellings = spellings_of(field, rule)
            for key in [key for key in group if plain(key) in spellings]:
                fields = spellings[plain(key)]
                index = fields.index(field) if len(fields) > 1 else None
                value = group[key] if index is None else group[key][index]
                if value == getattr(rule, field):
                    self.places[field] = key, index
        on, own = [option.name for option in options_in(rule)], own_options_of(rule)
        flags = [name for name in (*on, *own) if isinstance(group.get(name), bool)]
        self.settable = [*self.places, *(name for name in on if name in flags)]
        self.places.update({name: (name, None) for name in flags})

    def entries(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What users write into a new group to give it these settings."""
        group: dict[str, Any] = {}
        for name, value in settings.items():
            key, index = self.places[name]
            if index is not None:
                group.setdefault(key, self._usual[key])
            self.assign(group, name, value)
        return group

    def assign(self, group: dict[str, Any], name: str, value: Any) -> None:
        key, index = self.places[name]
        if index is not None:
            value = (*group[key][:index], value, *group[key][index + 1 :])
        assign(group, key, value)


def assign(group: dict[str, Any], key: str, value: Any) -> None:
    """As the stock schedulers do, this leaves a tensor a tensor."""
    if torch.is_tensor(group.get(key)):
        group[key].fill_(value)
    else:
        group[key] = value
