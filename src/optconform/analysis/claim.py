"""What a port is taken to implement. A port that fits no rule has no claim."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Iterable, Mapping, Sequence

from optconform.reference import Rule
from optconform.reference.fields import variants_of
from optconform.reference.precision import FORMATS, Format, Precision

from .comparison import PrecisionOf
from .storage import Storage
from .trial import Recording
from .variants import Variants


class Claim:
    """A rule, the variants of it that the port has, and how the port stores its numbers.

    The `declared` variants are enforced, and the others are fitted to `probes` when first needed.
    The `parents` are the same port's claims with fewer options. `products` is `Precision`'s.
    """

    def __init__(
        self,
        rule: Rule,
        declared: Mapping[str, Any],
        probes: Callable[[str], Iterable[Recording]],
        storage: Callable[[str], Storage],
        parents: Sequence[Claim] = (),
        products: Format | None = None,
    ) -> None:
        self._products = products
        self.pinned = {name: x for name, x in declared.items() if name in variants_of(rule)}
        self.rule, self.storage = replace(rule, **self.pinned), storage
        inherited = [parent.variants for parent in parents]
        self.variants: Variants = Variants(
            self.rule, probes, self.pinned, self.precision, inherited
        )

    def precision(self, dtype: str, allowed: PrecisionOf = Precision.conforming) -> Precision:
        """What is `allowed` in this dtype, and what the port's way of storing numbers adds."""
        precision = self.storage(dtype).allowed_for(allowed(dtype))
        # Devices do this only to float32.
        is_rounded = self._products and precision.elements.digits == FORMATS["float32"].digits
        return replace(precision, products=self._products) if is_rounded else precision
