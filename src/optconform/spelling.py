"""Find which names hold which settings: in a constructor, a group or an optimizer's attributes."""

from __future__ import annotations

import difflib
import functools
import inspect
from typing import Any, Callable, Collection, Container, Iterable, Iterator, Mapping, NamedTuple

from optconform.reference.decay import DECOUPLING
from optconform.reference.fields import hyperparameters_of, own_options_of
from optconform.reference.options import Option
from optconform.reference.settings import Settings

# What most optimizers call these. A rule declares any other names as a field's `aliases`.
USUAL_NAMES = {
    "learning_rate": ("lr", "step_size"),
    "lr_multiplier": ("lr_multipliers", "multipliers"),
    "beta1": ("b1",),
    "beta2": ("b2",),
    "beta3": ("b3",),
    "epsilon": ("eps", "e"),
    "weight_decay": ("wd", "weight_decay_rate"),
}
# No setting of a rule, but an argument that chooses one of its variants.
DECAY_SWITCH = "decoupled_decay"
_NAMES = {
    **USUAL_NAMES,
    DECAY_SWITCH: (
        *DECOUPLING,
        "decouple_wd",
        "decoupled_wd",
        "decouple_decay",
        "decoupled",
        "decouple",
    ),
    "cautious": ("caution", "use_cautious"),
    "sync_period": ("lookahead_k", "la_steps", "lookahead_merge_time", "k", "lookahead_steps"),
    "slow_step_size": ("lookahead_alpha", "la_alpha", "lookahead_blending_alpha", "alpha"),
}
# A first argument of such a name takes the weights: as a list, with their names, or as a model.
NAMED, MODELS = ("named_parameters", "named_params"), ("model", "module", "net")
VARIABLES = ("params", "parameters", "param_groups", *NAMED, *MODELS)
# These choose how the steps are computed, and not what they are.
COMPUTING = {"params", "name", "foreach", "fused", "capturable", "differentiable", "jitcompile"}
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Holder(NamedTuple):
    """A name with the setting that it holds, or with several in a tuple, as `betas` does."""

    name: str
    settings: tuple[str, ...]
    is_negated: bool = False

    def read(self, value: Any) -> dict[str, Any]:
        """Return the settings in a value, or none if it has the wrong form."""
        if len(self.settings) == 1:
            return {self.settings[0]: -value if self.is_negated else value}
        fits = isinstance(value, (tuple, list)) and len(value) == len(self.settings)
        return dict(zip(self.settings, value)) if fits else {}

    def write(self, values: Mapping[str, Any]) -> Any:
        """Return the value that holds these settings."""
        first, *others = held = tuple(values.get(setting) for setting in self.settings)
        if others:
            return held
        return -first if self.is_negated and first is not None else first


class Spelling:
    """Matches settings to names. Each layer maps names to defaults, and hides the later layers."""

    def __init__(self, settings: Any, *layers: Mapping[str, Any]) -> None:
        self._layers, self._fields = layers, hyperparameters_of(settings)
        declared: dict[str, Any] = {**own_options_of(settings), **self._fields}
        # For some settings, the one name that a user has given.
        self.renamed: Mapping[str, str] = {}
        self._aliases = {name: spec.aliases for name, spec in declared.items()}

    @classmethod
    def of(cls, settings: Any, factory: Callable[..., Any]) -> Spelling:
        return cls(settings, *map(defaults_in, signatures(factory)))

    def holders(self, setting: str, but: Container[str] = ()) -> list[Holder]:
        """Return the names that can hold a setting, those that hold it alone first."""
        family = self._family_of(setting)
        # Its own names, its family's and their plural. No other is worth a closer look.
        names = _normalized_all(sum(map(self.names_for, (setting, *family)), (f"{setting[:-1]}s",)))
        for layer in self._layers:
            near = (x for x in layer.items() if normalized(x[0]) in names)
            found = list(filter(None, (self._holder(setting, family, *x) for x in near)))
            # Beside the setting's own name, a looser one such as `decay` must mean something else.
            has_own = any(normalized(x.name) == normalized(setting) for x in found)
            loose = _normalized_all(self._aliases.get(setting, ()) * has_own) - {
                normalized(setting)
            }
            found = [x for x in found if x.name not in but and normalized(x.name) not in loose]
            if found:
                return sorted(found, key=lambda holder: len(holder.settings))
        return []

    def name_of(self, setting: str) -> str | None:
        return next((holder.name for holder in self.holders(setting)), None)

    def arguments_of(self, option: Option) -> dict[str, str]:
        """Return the names that hold an option and its companions, each with its setting.

        A number counts only beside all of those, as a `k` is Lookahead's only beside an `alpha`.
        """
        name = self.name_of(option.name)
        if not name:
            return {}
        taken = set(filter(None, map(self.name_of, self._fields)))
        more = {x.name: each for each in option.companions for x in self.holders(each, taken)[:1]}
        is_whole = not option.is_number or len(more) == len(option.companions)
        return {name: option.name, **more} if is_whole else {}

    def _holder(
        self, setting: str, family: tuple[str, ...], name: str, usual: Any
    ) -> Holder | None:
        # Adafactor's `eps` is one number in some classes, and both of its epsilons in others.
        is_tuple = isinstance(usual, tuple) and len(usual) == len(family)
        if is_tuple and any(self._is_called(each, name) for each in family):
            return Holder(name, family)
        if self._is_called(setting, name):
            # No hyperparameter is negative, so a value that is must be one with a minus.
            return Holder(name, (setting,), isinstance(usual, float) and usual < 0)
        # `betas` may hold only the first two, beside a `beta3`.
        unknown = len(family) if setting in self._fields else 2
        held = family[: len(usual) if isinstance(usual, (tuple, list)) and usual[1:] else unknown]
        is_plural = setting in held and normalized(name) == normalized(f"{setting[:-1]}s")
        return Holder(name, held) if is_plural else None

    def names_for(self, setting: str) -> tuple[str, ...]:
        usual = (setting, *_NAMES.get(setting, ()), *self._aliases.get(setting, ()))
        return (self.renamed[setting],) if setting in self.renamed else usual

    def _is_called(self, setting: str, name: str) -> bool:
        return normalized(name) in _normalized_all(self.names_for(setting))

    def _family_of(self, setting: str) -> tuple[str, ...]:
        """Return the numbered settings, such as beta1 and beta2, that can share a name."""
        known = self._fields if setting in self._fields else USUAL_NAMES
        family = sorted(name for name in known if name[-1].isdigit() and name[:-1] == setting[:-1])
        return tuple(family) if setting in family and len(family) > 1 else ()


@functools.lru_cache(maxsize=None)
def normalized(name: str) -> str:
    return name.replace("_", "").lower()


@functools.lru_cache(maxsize=None)
def _normalized_all(names: tuple[str, ...]) -> set[str]:
    return set(map(normalized, names))


def is_learning_rate(name: str) -> bool:
    return normalized(name) in _normalized_all(("learning_rate", *USUAL_NAMES["learning_rate"]))


def signatures(factory: Callable[..., Any]) -> Iterator[dict[str, inspect.Parameter]]:
    """Yield a class's named arguments, then its parents' for as long as `**kwargs` reaches them."""
    if inspect.isclass(factory):
        methods = [
            vars(base)["__init__"] for base in factory.__mro__[:-1] if "__init__" in vars(base)
        ]
        layers: Iterable[inspect.Signature] = map(_without_self, methods)
    else:
        layers = [inspect.signature(factory)]
    for layer in layers:
        yield {name: p for name, p in layer.parameters.items() if p.kind in _NAMED}
        if not any(p.kind is p.VAR_KEYWORD for p in layer.parameters.values()):
            return


@functools.lru_cache(maxsize=256)
def _without_self(method: Callable[..., Any]) -> inspect.Signature:
    """Return a method's signature. It is cached, as a class is tried as each rule in turn."""
    return inspect.signature(functools.partial(method, None))


def parameters_of(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the arguments that `factory` takes by name, and those that it hands to its parents."""
    found: dict[str, inspect.Parameter] = {}
    for layer in signatures(factory):
        found.update({name: p for name, p in layer.items() if name not in found})
    return found


def takes_any_keyword(factory: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(factory).parameters.values())


def defaults_in(parameters: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    return {name: p.default for name, p in parameters.items()}


def required_by(factory: Any) -> list[str]:
    """Return the arguments without a default, apart from those of parents and of adapters."""
    own = next(filter(None, signatures(factory)), {})
    supplied = [*VARIABLES, "global_step"] if takes_global_step(factory) else VARIABLES
    return [name for name, p in own.items() if p.default is p.empty and name not in supplied]


def takes_global_step(factory: Any) -> bool:
    """Whether it is a class of TensorFlow 1 that must be given the variable which counts steps."""
    parameter = hasattr(factory, "compute_gradients") and parameters_of(factory).get("global_step")
    return bool(parameter and parameter.default is parameter.empty)


def takes_weights_as(factory: Callable[..., Any]) -> str | None:
    """Return the name of the first argument, if that takes the weights, such as "params"."""
    firsts = (name for layer in signatures(factory) for name in [*layer][:1])
    return next((name for name in firsts if name in VARIABLES), None)


def is_on(value: Any) -> bool:
    return isinstance(value, (bool, int, float)) and bool(value)


def suggestion(name: str, known: Collection[str]) -> str:
    """Return a hint that names the nearest known name, if one is near."""
    by_lower_case = {each.lower(): each for each in known}
    near = difflib.get_close_matches(name.lower(), by_lower_case, 1, cutoff=0.65)
    return f"; did you mean {by_lower_case[near[0]]}?" if near else ""


def respelled(arguments: Mapping[str, Any], source: Any, target: Any) -> dict[str, Any]:
    """Return one factory's arguments under another's names, for the usual hyperparameters."""
    ours, theirs = Spelling.of(Settings, source), Spelling.of(Settings, target)
    holders = (x for setting in USUAL_NAMES for x in ours.holders(setting) if x.name in arguments)
    values = {n: x for holder in holders for n, x in holder.read(arguments[holder.name]).items()}
    defaults = defaults_in(parameters_of(target))
    return {
        holder.name: holder.write({**holder.read(defaults[holder.name]), **values})
        for setting in values
        for holder in theirs.holders(setting)
    }
