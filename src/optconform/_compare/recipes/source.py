"""One side of the comparison: from what its user named to a run that can be played."""

from __future__ import annotations

import contextlib
import inspect
import sys
from typing import Any, Callable, Iterator, Mapping

import numpy as np

from optconform.adapters import APIS
from optconform.adapters.api import Api
from optconform.adapters.calls import CONSTRUCTING, PortError, calling
from optconform.adapters.trainer import Trainer
from optconform.analysis.errors import TargetError
from optconform.analysis.model import SIGNS, START
from optconform.contract.recipe import Recipe
from optconform.contract.spelling import (
    MODELS,
    NAMED,
    USUAL_NAMES,
    VARIABLES,
    Spelling,
    is_rate,
    parameters_of,
    required_by,
    signatures,
)
from optconform.ports.arguments import suggestion, suited_to
from optconform.ports.blame import explain, one_line
from optconform.ports.builder import api_of
from optconform.ports.registry import find_target, with_colon
from optconform.ports.selection import label_of
from optconform.reference.settings import Settings


class Source:
    """A function or class that builds a recipe, or an optimizer that needs no building."""

    def __init__(self, target: Any) -> None:
        target = with_colon(target)
        self._found = found = find_target(target) if isinstance(target, str) else target
        self._is_object = not inspect.isclass(found) and (
            bool(api_of(found)) or not callable(found)
        )
        is_nameless = self._is_object and found is target
        self.name = type(found).__name__ if is_nameless else label_of(target)
        self.parameters = {} if self._is_object else parameters_of(found)
        layers = [] if self._is_object else signatures(found)
        firsts = [name for layer in layers for name in [*layer][:1]]
        self._form = next((name for name in firsts if name in VARIABLES), None)
        self._arguments: dict[str, Any] = {}
        self._api: Api | None = None
        self._is_wrapped = False

    def __str__(self) -> str:
        words = [f"{name}={value!r}" for name, value in self._arguments.items()]
        call = f"{self.name}({', '.join([*filter(None, [self._form]), *words])})"
        return self.name if self._is_object else call

    def give(self, arguments: Mapping[str, Any]) -> None:
        """It takes those that it has."""
        own = {name: value for name, value in arguments.items() if name in self.parameters}
        self._arguments.update(suited_to(self._found, own, self.name) if own else {})

    def take_settings_of(self, other: Source) -> None:
        """What the other was given, and this one spells in another way, as `lr` or `b2`."""
        given = {}
        for holder in other._holders():
            if holder.name in other._arguments:
                given.update(holder.read(other._arguments[holder.name]))
        for holder in self._holders():
            if set(holder.settings) & set(given):
                usual = holder.read(self.parameters[holder.name].default)
                self._arguments.setdefault(holder.name, holder.write({**usual, **given}))

    def _holders(self) -> list[Any]:
        spelling = Spelling(Settings, {name: p.default for name, p in self.parameters.items()})
        return [holder for setting in USUAL_NAMES for holder in spelling.holders(setting)[:1]]

    def is_recipe(self, arguments: Mapping[str, Any]) -> bool:
        """Whether it is more than an optimizer whose settings are its arguments."""
        if inspect.isclass(self._found):
            return False
        rates = list(filter(is_rate, self.parameters))
        if not rates or self._form in (*MODELS, *NAMED):
            return True
        trial = Source(self._found)
        trial.give({**{x: 1e-3 for x in rates if x in required_by(self._found)}, **arguments})
        with contextlib.suppress(TargetError), contextlib.closing(trial.trainer("float32")) as run:
            return run.is_scheduled or trial._is_wrapped
        return trial._is_wrapped

    def _recipe(self, sample: Callable[[str], Any]) -> Recipe:
        made = self._found
        if not self._is_object:
            handed = [sample(self._form)] if self._form else []
            with calling(CONSTRUCTING):
                made = made(*handed, **self._arguments)
        self._is_wrapped = isinstance(made, Recipe) or type(made) in (tuple, list)
        return _as_recipe(made)

    @property
    def api(self) -> Api:
        self._api = self._api or self._find_api()
        return self._api

    def _find_api(self) -> Api:
        """Only what it returns tells its framework, so it is offered the model of each in turn."""
        lacking = [] if self._is_object else required_by(self._found)
        lacking = [name for name in lacking if name not in self._arguments]
        if lacking:
            raise TargetError(
                f"{self.name} requires {' and '.join(lacking)}. Pass --arg NAME=VALUE, or name an "
                "argument that is to get the weights `model`, `params` or `named_parameters`"
            )
        errors: dict[str, BaseException] = {}
        for name, sample in self._samples():
            try:
                return _api_behind(self._recipe(sample).optimizers[0])
            except PortError as raised:
                errors.setdefault(name, raised.error)
            except TargetError as error:
                raise TargetError(f"{self.name}: {error}") from None
        if len(errors) > 1:
            del errors[""]
        if len(errors) == 1:
            raise TargetError(explain(f"{self} raises", errors.popitem()[1]))
        lines = [f"on the model for {name}: {one_line(error)}" for name, error in errors.items()]
        raise TargetError("\n".join([f"{self} raises", *lines]))

    def _samples(self) -> Iterator[tuple[str, Callable[[str], Any]]]:
        # A function may import its framework only once it is called.
        yield "", lambda form: None
        for api in APIS if self._form else ():
            if api.trainer and all(package in sys.modules for package in api.packages[:2]):
                with contextlib.closing(api.trainer_class(self._recipe, "float32")) as trainer:
                    yield api.framework.name, trainer.sample

    def trainer(self, dtype: str) -> Trainer:
        trainer = self.api.trainer_class(self._recipe, dtype)
        try:
            with self.blamed("as it is built"):
                trainer.restart()
        except BaseException:
            trainer.close()
            raise
        return trainer

    def widest_dtype(self, scopes: contextlib.ExitStack) -> Trainer:
        """A trainer in float64 if the recipe takes that, since a decay can vanish in float32."""

        def tried(dtype: str) -> Trainer:
            trainer = scopes.enter_context(contextlib.closing(self.trainer(dtype)))
            with self.blamed("at its first step"):
                trainer.play(START, np.array([SIGNS]), holds=False)
            return trainer

        try:
            return tried("float64")
        except TargetError:
            return tried("float32")

    @contextlib.contextmanager
    def blamed(self, when: str) -> Iterator[None]:
        try:
            with calling("the recipe"):
                yield
        except PortError as raised:
            if isinstance(raised.error, TargetError):
                raise TargetError(f"{self.name}: {raised.error}") from None
            raise TargetError(explain(f"{self} raises {when}", raised.error)) from raised


def with_arguments(a: Source, b: Source, arguments: Mapping[str, Any]) -> None:
    known = [name for name in (*a.parameters, *b.parameters) if name not in VARIABLES]
    for name in sorted(set(arguments) - set(known)):
        raise TargetError(f"neither recipe has an argument {name}{suggestion(name, known)}")
    a.give(arguments)
    b.give(arguments)
    b.take_settings_of(a)
    a.take_settings_of(b)


def _as_recipe(made: Any) -> Recipe:
    if isinstance(made, Recipe):
        recipe = made
    elif type(made) in (tuple, list):
        listed = [each for part in made for each in Recipe(part).optimizers]
        recipe = Recipe([x for x in listed if _known(x)], [x for x in listed if not _known(x)])
    else:
        recipe = Recipe(made)
    if not recipe.optimizers or not all(map(_known, recipe.optimizers)):
        raise TargetError(
            f"expected an optimizer, (optimizer, scheduler) or a Recipe, and not {made!r:.60}"
        )
    return recipe


def _known(optimizer: Any) -> Api | None:
    # A wrapper for accumulation is no transformation itself, but stands in for one.
    stand_in = getattr(optimizer, "gradient_transformation", lambda: optimizer)
    return None if inspect.isclass(optimizer) else api_of(stand_in())


def _api_behind(optimizer: Any) -> Api:
    api = _known(optimizer)
    assert api
    return api
