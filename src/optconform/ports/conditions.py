"""The circumstances of a case, by which an API, a port or a user can rule it out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping

from optconform.reference.options import Option

from ..adapters.capabilities import Capability, Mode
from ..analysis.trial import Path


@dataclass(frozen=True)
class Conditions:
    path: Path
    dtype: str
    mode: Mode
    capabilities: tuple[Capability, ...] = ()
    # The hyperparameters that it sets to values of its own.
    hyperparameters: tuple[str, ...] = ()
    # More words that select it, such as its check's name.
    labels: tuple[str, ...] = ()
    options: tuple[Option, ...] = ()

    @property
    def needs(self) -> list[Capability]:
        gradients = Capability.DENSE if self.path is Path.DENSE else Capability.SPARSE
        needs = [*self.capabilities, gradients, *self.mode.needs]
        # Some APIs can hand over a dense gradient that a port could write to, but no sparse one.
        if Capability.MUTABLE_GRADIENTS in needs and gradients is Capability.SPARSE:
            needs.append(Capability.MUTABLE_ROWS)
        return needs

    @property
    def axes(self) -> list[str]:
        sparse = [Path.SPARSE.value] * (self.path is Path.REPEATS)
        return [*sparse, self.path.value, self.dtype, *self.mode.axes]

    @property
    def words(self) -> set[str]:
        """What users can select it by, in `unsupported` and `known_failures`."""
        needs = [need.value for need in self.needs]
        return {
            *self.labels,
            *needs,
            *map(str, self.options),
            *self.hyperparameters,
            *self.axes,
            *self.mode.aliases,
        }

    def reason_in(self, reasons: Mapping[str, str]) -> str | None:
        """The reason under the first key whose words it all has."""
        return next((why for key, why in reasons.items() if self.words >= set(key.split())), None)
