"""Read and write hyperparameters in `param_groups`, under whichever keys a port has for them."""

from __future__ import annotations

from numbers import Real
from typing import Any, Mapping

import torch

from optconform.contract.spelling import Holder, Spelling
from optconform.reference.fields import own_options_of
from optconform.reference.options import options_in
from optconform.reference.settings import Settings

from ...analysis.settings import changeable


class GroupKeys:
    """Found in a group that was built from `settings`, by their names and their values."""

    def __init__(self, group: Mapping[str, Any], settings: Settings) -> None:
        spelling, self._usual = Spelling(settings, group), group
        self._holders = {
            field: holder
            for field in changeable(settings)
            for holder in spelling.holders(field)
            if isinstance(group[holder.name], (Real, tuple, list, torch.Tensor))
            and holder.read(group[holder.name]).get(field) == getattr(settings, field)
        }
        on, own = [option.name for option in options_in(settings)], own_options_of(settings)
        flags = [name for name in (*on, *own) if isinstance(group.get(name), bool)]
        self.settable = [*self._holders, *(name for name in on if name in flags)]
        # A load into other settings can have switched one of the rule's own options off.
        self._holders.update({name: Holder(name, (name,)) for name in flags})

    def entries(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What users write into a new group to give it these settings."""
        group: dict[str, Any] = {}
        for name, value in settings.items():
            self.assign(group, name, value)
        return group

    def assign(self, group: dict[str, Any], name: str, value: Any) -> None:
        holder = self._holders[name]
        held = holder.read(group.get(holder.name, self._usual[holder.name]))
        assign(group, holder.name, holder.write({**held, name: value}))


def assign(group: dict[str, Any], key: str, value: Any) -> None:
    """As the stock schedulers do, this leaves a tensor a tensor."""
    if torch.is_tensor(group.get(key)):
        group[key].fill_(value)
    else:
        group[key] = value
