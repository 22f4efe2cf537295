"""The options that apply to every target of a run, read as people type them."""

from __future__ import annotations

import ast
import contextlib
import re
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Mapping, Sequence

from optconform.reference import Rule
from optconform.reference.fields import Variant, variants_of
from optconform.reference.options import OPTIONS, with_options

from ..errors import TargetError
from ..inputs import require_judgeable
from ..spelling import parameters_of, suggestion
from . import Implementation
from .fitting import with_clipping, with_unlisted_options
from .port import Hardware, Port
from .registry import label_of, name_of

_TRUTHS = {"true": True, "false": False}
# These could also be the text that an argument wants.
_WORDS = {"yes": True, "on": True, "no": False, "off": False, "none": None, "null": None}


def assignments(texts: Sequence[str] | Mapping[str, Any]) -> dict[str, Any]:
    """Parse NAME=VALUE pairs."""
    if isinstance(texts, Mapping):
        return dict(texts)
    found = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        name = name.replace("-", "_")
        if not equals or not name.isidentifier():
            raise TargetError(f"expected NAME=VALUE, not {text!r}")
        found[name] = _value_of(value)
    return found


def _value_of(text: str) -> Any:
    """Return a Python literal or a number if the text reads as one, and otherwise the text."""
    for read in (ast.literal_eval, float):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return _TRUTHS.get(text.lower(), text)


def suited_to(factory: Any, arguments: Mapping[str, Any], label: str) -> dict[str, Any]:
    """Convert each value to the type of its argument's default, or raise if that fails."""
    parameters, found = parameters_of(factory), {}
    for name, value in arguments.items():
        # A class may take a name that it does not list, and may just as well swallow a typo.
        if name not in parameters and suggestion(name, parameters):
            raise TargetError(f"{label} has no argument {name}{suggestion(name, parameters)}")
        default = parameters[name].default if name in parameters else None
        if isinstance(value, str) and not isinstance(default, str):
            value = _WORDS.get(value.lower(), value)
        if isinstance(default, bool) and isinstance(value, str):
            raise TargetError(f"{name} is True or False, and not {value!r}")
        if isinstance(default, Real) and isinstance(value, str) and value[:1].isdigit():
            raise TargetError(f"{name} is a number such as {default!r}, and not {value!r}")
        found[name] = value
    return found


@dataclass(frozen=True)
class Selection:
    """The user's options, as they were typed or else by name."""

    rule: str | type[Rule] | None = None
    arguments: Sequence[str] | Mapping[str, Any] = ()
    variants: Sequence[str] | Mapping[str, Any] = ()
    unsupported: Sequence[str] | Mapping[str, str] = ()
    # What has been found out about the rules of a library's classes. Copies share it.
    recognised: dict[str, Any] = field(default_factory=dict)
    # The target whose steps stand in for a formula.
    against: Any = None
    # Only the rule is asked for. A class that fits none is an error, and the laws judge nothing.
    needs_rule: bool = False
    hardware: Hardware = field(default_factory=Hardware)
    # For the plain optimizer: arguments of its own, and its names for those of the port.
    against_arguments: Sequence[str] | Mapping[str, Any] = ()
    aliases: Sequence[str] | Mapping[str, str] = ()
    # The user's own, for every optimizer.
    checks: Sequence[Any] = ()

    def __post_init__(self) -> None:
        if self.against is None and (self.against_arguments or self.aliases):
            raise TargetError(
                "--alias and --against-arg are for the optimizer of --against; name one"
            )

    @classmethod
    def of(cls, options: Any, recognised: dict[str, Any]) -> Selection:
        given = options.impl_arg, options.impl_variant, options.impl_unsupported
        hardware = Hardware(options.impl_device, options.impl_ranks, options.impl_timeout)
        plain = options.impl_against_arg, options.impl_alias
        return cls(
            options.impl_rule, *given, recognised, options.impl_against, False, hardware, *plain
        )

    @property
    def wants_no_rule(self) -> bool:
        is_none = isinstance(self.rule, str) and self.rule.lower() == "none"
        if self.against is not None and self.rule and not is_none:
            raise TargetError("--against stands in for a rule, so give one of the two")
        return is_none or self.against is not None

    def suiting(self, rule: type[Rule] | None, only_departures: bool = False) -> Selection:
        """Return the selection with just those of its variants that this rule has."""
        specs = every_variant_of(rule) if rule else {}
        variants = {
            name: value
            for name, value in assignments(self.variants).items()
            if name in specs and (not only_departures or value in list(specs[name].departures))
        }
        return replace(self, variants=variants)

    def port(self, implementation: Implementation, target: Any, is_bare: bool = False) -> Port:
        """Make a port of an implementation under these options. It has no profile yet."""
        given = self.unsupported
        declined = dict(given) if isinstance(given, Mapping) else {}
        for text in () if declined else given:
            words, _, reason = text.partition("=")
            declined[words] = reason or f"{words}, on the command line"
        try:
            implementation = replace(
                implementation,
                variants={**implementation.variants, **assignments(self.variants)},
                unsupported={**implementation.unsupported, **declined},
                checks=list(dict.fromkeys([*implementation.checks, *self.checks])),
            )
        except ValueError as error:
            raise TargetError(str(error)) from error
        # Names go into test ids, where -k must be able to spell them.
        name = re.sub(r"[^\w.+-]+", "_", implementation.name or name_of(target))
        if implementation.rule:
            require_judgeable(implementation.rule)
        port = Port.of(implementation, name, label_of(target), self.hardware)
        return with_clipping(with_unlisted_options(replace(port, is_bare=is_bare)))


def every_variant_of(rule: type[Rule]) -> dict[str, Variant]:
    return variants_of(with_options(rule(), OPTIONS))
