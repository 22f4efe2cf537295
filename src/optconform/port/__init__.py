"""Load and probe the optimizer under test. This module has what its author may declare of it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, Sequence

from optconform.reference import Rule
from optconform.reference.fields import variants_of
from optconform.reference.options import OPTIONS, with_options
from optconform.reference.settings import Settings

from .constructor import Constructor, fixed_arguments


@dataclass(frozen=True)
class Implementation:
    """An optimizer that claims to follow `rule`. It claims every capability unless it says not.

    Attributes:
        rule: A rule class, such as `reference.Adam`. With None, the optimizer is judged by the laws
            alone, and is at best consistent.
        build: Makes a new optimizer from `h`, which has the rule's hyperparameters as attributes.
            An optional one that `build` never reads is "not offered". Where the optimizer takes
            the parameters in its constructor, it returns a function from them to the optimizer.
        name: Its label in reports. The default is the target's name.
        variants: Variants to enforce, such as `{"epsilon_style": "hat"}`. Others are identified.
        unsupported: Cases not to run, each with the reason. A key is a check's name or a word
            from a test id, such as "sparse". With several words, a case must have all of them.
        known_failures: Cases that must fail, keyed likewise. One that passes fails the run.
        slots: Reads a variable's slots by name from `(optimizer, variable)`, where the API has
            no way of its own.
        checks: Functions of your own, each of which runs as a check. See docs/own-checks.md.
    """

    rule: type[Rule] | None
    build: Callable[[Any], Any]
    name: str | None = None
    variants: Mapping[str, Any] = field(default_factory=dict)
    unsupported: Mapping[str, str] = field(default_factory=dict)
    known_failures: Mapping[str, str] = field(default_factory=dict)
    slots: Callable[[Any, Any], Mapping[str, Any]] | None = None
    checks: Sequence[Callable[..., Any]] = ()

    @property
    def checks_by_name(self) -> dict[str, Callable[..., Any]]:
        return {getattr(x, "__name__", ""): x for x in self.checks}

    @classmethod
    def from_class(
        cls,
        optimizer: Callable[..., Any],
        rule: type[Rule] | None,
        *,
        arguments: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> Implementation:
        """Make one from a class or function whose arguments have the usual names.

        `arguments` go to it as they are. `fields` are the other attributes, such as `name`.
        """
        _require_rule(rule)
        given = arguments or {}
        if rule is None:
            return cls(None, Constructor.without_rule(optimizer, given), **fields)
        fixed = next(fixed_arguments(optimizer, rule, given))
        return cls(rule, Constructor(optimizer, rule, fixed, given), **fields)

    def __post_init__(self) -> None:
        _require_rule(self.rule)
        if not callable(self.build):
            raise TypeError(f"build must be a function of the hyperparameters, not {self.build!r}")
        if callable(self.checks) or len(self.checks) > sum(
            map(str.isidentifier, self.checks_by_name)
        ):
            raise ValueError("checks must be a list of functions, each with a name of its own")
        # An option's variants count too, such as the convention of a weight decay.
        kind = self.rule or Settings
        everything = with_options(kind(), OPTIONS)
        known = variants_of(everything)
        for name in self.variants:
            if name not in known:
                raise ValueError(
                    f"{kind.__name__} has no variant {name!r}; it has {', '.join(known)}"
                )
        replace(everything, **self.variants)
        for name in ("unsupported", "known_failures"):
            reasons = getattr(self, name)
            if not isinstance(reasons, Mapping) or not all(
                isinstance(text, str) and text.strip() for item in reasons.items() for text in item
            ):
                raise ValueError(f"{name} must map each key to a reason, as {{'sparse': 'why'}}")


def _require_rule(rule: object) -> None:
    if rule is not None and not (isinstance(rule, type) and issubclass(rule, Rule)):
        raise TypeError(f"rule must be a rule class such as reference.Adam, not {rule!r}")
