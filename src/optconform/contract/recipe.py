"""All that turns gradients into steps in one training run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable


@dataclass(frozen=True)
class Recipe:
    """What a function returns to `compare`, where a PyTorch optimizer is not the whole story.

    Attributes:
        optimizer: One optimizer, or a list of them.
        scheduler: One scheduler, or a list of them. Each is stepped after the optimizers.
        before_step: Called once the gradients are in place, for instance to clip them. If it
            requires an argument, it gets the number of steps that were taken so far.
    """

    optimizer: Any
    scheduler: Any = None
    before_step: Callable[..., Any] | None = None

    @property
    def optimizers(self) -> list[Any]:
        return _listed(self.optimizer)

    @property
    def schedulers(self) -> list[Any]:
        return _listed(self.scheduler)


def _listed(given: Any) -> list[Any]:
    # An optimizer can itself be a named tuple.
    listed = given if type(given) in (list, tuple) else [given]
    return [each for each in listed if each is not None]
