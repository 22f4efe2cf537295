"""The options that apply to every target of a run."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any, Mapping, Sequence

from optconform.contract.implementation import Implementation
from optconform.reference import Rule
from optconform.reference.fields import Variant, variants_of
from optconform.reference.options import OPTIONS, with_options

from ..analysis.errors import TargetError
from .arguments import assignments
from .hardware import ONE_CPU, Hardware
from .port import Port
from .probing import new_port


@dataclass(frozen=True)
class Selection:
    """As they were typed, or else by name."""

    rule: str | type[Rule] | None = None
    arguments: Sequence[str] | Mapping[str, Any] = ()
    variants: Sequence[str] | Mapping[str, Any] = ()
    unsupported: Sequence[str] | Mapping[str, str] = ()
    # A folder in which the run's processes share which rule each bare class follows.
    memo: str | None = None
    # The target whose steps stand in for a formula.
    against: Any = None
    # A class that fits no rule is then an error, and is not held to the laws.
    needs_rule: bool = False
    hardware: Hardware = ONE_CPU

    @classmethod
    def of(cls, options: Any) -> Selection:
        given = options.impl_arg, options.impl_variant, options.impl_unsupported
        hardware = Hardware(options.impl_device, options.impl_ranks, options.impl_timeout)
        return cls(
            options.impl_rule, *given, options.impl_memo, options.impl_against, False, hardware
        )

    @property
    def wants_no_rule(self) -> bool:
        is_none = isinstance(self.rule, str) and self.rule.lower() == "none"
        if self.against is not None and self.rule and not is_none:
            raise TargetError("--against stands in for a rule, so give one of the two")
        return is_none or self.against is not None

    def suiting(self, rule: type[Rule] | None, only_departures: bool = False) -> Selection:
        """With just those of the variants that this rule has."""
        specs = every_variant_of(rule) if rule else {}
        variants = {
            name: value
            for name, value in assignments(self.variants).items()
            if name in specs and (not only_departures or value in list(specs[name].departures))
        }
        return replace(self, variants=variants)

    def port(self, implementation: Implementation, target: Any, is_bare: bool = False) -> Port:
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
            )
        except ValueError as error:
            raise TargetError(str(error)) from error
        # Names go into test ids, where -k must be able to spell them.
        name = re.sub(r"[^\w.+-]+", "_", implementation.name or name_of(target))
        return new_port(implementation, name, label_of(target), is_bare, self.hardware)


def every_variant_of(rule: type[Rule]) -> dict[str, Variant]:
    return variants_of(with_options(rule(), OPTIONS))


def name_of(target: Any) -> str:
    if isinstance(target, str):
        return target.rpartition(":")[2]
    if isinstance(target, Implementation):
        return target.name or name_of(getattr(target.build, "factory", "port"))
    return str(getattr(getattr(target, "func", target), "__name__", "port")).strip("<>")


def label_of(target: Any) -> str:
    return target if isinstance(target, str) else name_of(target)
