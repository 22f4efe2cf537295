"""One side of a comparison: from what its user named to a recipe that can be run."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from typing import Any, Callable, Iterator, Mapping, Sequence, cast

from ..adapters import APIS
from ..adapters.api import Api
from ..adapters.calls import CONSTRUCTING, calling
from ..adapters.trainer import Part, Parts, RealWeight, Recipe, Trainer, built_in, listed
from ..errors import PortError, TargetError
from ..port.builder import api_of
from ..port.registry import find_target, label_of, with_colon
from ..port.selection import suited_to
from ..spelling import MODELS, NAMED, is_learning_rate, parameters_of, required_by, takes_weights_as


class Source:
    """A function or class that builds a recipe, or an optimizer that needs no building."""

    def __init__(self, target: Any) -> None:
        self.target = target = with_colon(target)
        self.found = found = find_target(target) if isinstance(target, str) else target
        self._is_object = not inspect.isclass(found) and (
            bool(api_of(found)) or not callable(found)
        )
        is_nameless = self._is_object and found is target
        self.name = type(found).__name__ if is_nameless else label_of(target)
        self.parameters = {} if self._is_object else parameters_of(found)
        self._form = None if self._is_object else takes_weights_as(found)
        self.arguments: dict[str, Any] = {}

        self._is_wrapped = False

    def __str__(self) -> str:
        words = [f"{name}={value!r}" for name, value in self.arguments.items()]
        call = f"{self.name}({', '.join([*filter(None, [self._form]), *words])})"
        return self.name if self._is_object else call

    def give(self, arguments: Mapping[str, Any]) -> None:
        """Pass it those of the arguments that it has."""
        own = {name: value for name, value in arguments.items() if name in self.parameters}
        self.arguments.update(suited_to(self.found, own, self.name) if own else {})

    def is_recipe(self, arguments: Mapping[str, Any]) -> bool:
        """Whether it is more than an optimizer whose settings are its arguments."""
        if inspect.isclass(self.found):
            return False
        rates = list(filter(is_learning_rate, self.parameters))
        if not rates or self._form in (*MODELS, *NAMED):
            return True
        trial = Source(self.found)
        trial.give({**{x: 1e-3 for x in rates if x in required_by(self.found)}, **arguments})
        with contextlib.suppress(TargetError), contextlib.ExitStack() as scopes:
            return (
                trial.trainer(trial.find_api(), "float32", built_in(), scopes).is_scheduled
                or trial._is_wrapped
            )
        return trial._is_wrapped

    def _recipe(self, sample: Callable[[str], Any]) -> Recipe:
        made = self.found
        if not self._is_object:
            handed = [sample(self._form)] if self._form else []
            with calling(CONSTRUCTING):
                made = made(*handed, **self.arguments)
        self._is_wrapped = isinstance(made, Recipe) or type(made) in (tuple, list)
        return _as_recipe(made)

    def find_api(self, model: Any = None) -> Api:
        """Find its API, by offering it each framework's model and seeing what it returns."""
        required = () if self._is_object else required_by(self.found)
        lacking = [name for name in required if name not in self.arguments]
        if lacking:
            raise TargetError(
                f"{self.name} requires {' and '.join(lacking)}. Pass --arg NAME=VALUE, or name an "
                "argument that is to get the weights `model`, `params` or `named_parameters`"
            )
        errors: dict[str, PortError] = {}
        for name, sample in self._samples(model):
            try:
                return cast(Api, _known(listed(self._recipe(sample).optimizer)[0]))
            except PortError as raised:
                errors.setdefault(name, raised)
            except TargetError as error:
                raise TargetError(f"{self.name}: {error}") from None
        if len(errors) > 1:
            del errors[""]
        if len(errors) == 1:
            raise TargetError(f"{self} raises: {errors.popitem()[1].in_full()}")
        lines = [f"on the model for {name}: {error}" for name, error in errors.items()]
        raise TargetError("\n".join([f"{self} raises", *lines]))

    def _samples(self, model: Any) -> Iterator[tuple[str, Callable[[str], Any]]]:
        # A function may import its framework only once it is called.
        yield "", lambda form: None
        for api in APIS if self._form else ():
            if api.trainer and all(package in sys.modules for package in api.packages[:2]):
                weights = [] if model is None else api.trainer_class.weights_in(model)
                parts = stand_ins(weights[:1], model) if weights else built_in()
                if weights or model is None:
                    with contextlib.closing(
                        api.trainer_class(self._recipe, "float32", parts)
                    ) as trainer:
                        yield api.framework.name, trainer.sample

    def trainer(self, api: Api, dtype: str, parts: Parts, scopes: contextlib.ExitStack) -> Trainer:
        """Build the recipe on these weights, for as long as `scopes` stays open."""
        trainer = scopes.enter_context(
            contextlib.closing(api.trainer_class(self._recipe, dtype, parts))
        )
        with self.blamed("as it is built"):
            trainer.restart()
        return trainer

    @contextlib.contextmanager
    def blamed(self, when: str) -> Iterator[None]:
        """Turn what the recipe raises in this block into a `TargetError`."""
        try:
            with calling("the recipe"):
                yield
        except PortError as raised:
            if isinstance(raised.__cause__, TargetError):
                raise TargetError(f"{self.name}: {raised.__cause__}") from None
            raise TargetError(f"{self} raises {when}: {raised.in_full()}") from raised


def model_from(given: Any) -> Any:
    """Return the user's model, from itself, a function that makes it, or a target."""
    found = find_target(with_colon(given)) if isinstance(given, str) else given
    if not (inspect.isroutine(found) or isinstance(found, (type, functools.partial))):
        return found
    try:
        with calling("making the model"):
            model = found()
    except PortError as raised:
        raise TargetError(f"{label_of(given)} makes no model: {raised.in_full()}") from raised
    if model is None:
        raise TargetError(f"{label_of(given)} must return the model, and returns None")
    return model


def stand_ins(weights: Sequence[RealWeight], model: Any, side: int = 8) -> Parts:
    """Return weights of the same names and ranks.

    No side is longer than `side`, and one is even.
    """
    shapes = (
        [min(x, side if i < 2 else 2) or 1 for i, x in enumerate(w.shape or (2,))] for w in weights
    )
    return Parts((Part(w.name, (x[0] + x[0] % 2, *x[1:])) for w, x in zip(weights, shapes)), model)


def _as_recipe(made: Any) -> Recipe:
    if isinstance(made, Recipe):
        recipe = made
    elif type(made) in (tuple, list):
        parts = [each for part in made for each in listed(part)]
        recipe = Recipe([x for x in parts if _known(x)], [x for x in parts if not _known(x)])
    else:
        recipe = Recipe(made)
    if not listed(recipe.optimizer) or not all(map(_known, listed(recipe.optimizer))):
        raise TargetError(
            f"expected an optimizer, (optimizer, scheduler) or a Recipe, and not {made!r:.60}"
        )
    return recipe


def _known(optimizer: Any) -> Api | None:
    # A wrapper for accumulation is no transformation itself, but stands in for one.
    stand_in = getattr(optimizer, "gradient_transformation", lambda: optimizer)
    return None if inspect.isclass(optimizer) else api_of(stand_in())
