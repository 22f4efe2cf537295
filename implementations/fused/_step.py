"""One step of a rule on a list of variables: the part that both front ends share."""

from __future__ import annotations

import functools
import warnings
from typing import Any, Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from ._rules import Entry, Rule, Scalars
from ._scalars import cast, float64
from ._tensors import in_xla, is_resource, state_dtype
from ._validation import require_in_range


class Stepper:
    """A rule, with the options that every fused optimizer has."""

    def __init__(
        self,
        rule: Rule,
        sparse: str,
        lr_multiplier: Mapping[str, float] | None,
        use_locking: bool = False,
    ) -> None:
        if sparse not in ("dense", "lazy"):
            raise ValueError(f"sparse must be 'dense' or 'lazy', not {sparse!r}")
        if not isinstance(lr_multiplier, (Mapping, type(None))):
            raise ValueError(
                f"lr_multiplier must map name prefixes to factors, not {lr_multiplier!r}"
            )
        self.rule, self.sparse, self._use_locking = rule, sparse, use_locking
        self.lr_multiplier = {
            prefix: float(require_in_range(f"lr_multiplier[{prefix!r}]", factor))
            for prefix, factor in (lr_multiplier or {}).items()
        }

    def multiplier(self, name: str) -> float:
        factors = [f for prefix, f in self.lr_multiplier.items() if name.startswith(prefix)]
        return factors[-1] if factors else 1.0

    def warn_of_unused_multipliers(self, names: Sequence[str]) -> None:
        for prefix in self.lr_multiplier:
            if not any(name.startswith(prefix) for name in names):
                warnings.warn(
                    f"lr_multiplier key {prefix!r} matches no variable; names are like {names[:3]}",
                    stacklevel=2,
                )

    def apply(self, strategy: Any, entries: list[Entry], steps_done: Any, rate: Any) -> Any:
        """Update each replica's copy of the variables. The gradients are already summed."""
        scalars = float64(steps_done) + 1, float64(rate)
        return strategy.extended.update(
            entries[0].variable, lambda _, *own: self._apply(*own), args=(entries, *scalars)
        )

    def _apply(self, entries: Iterable[Entry], t: Any, rate: Any) -> Any:
        @functools.lru_cache(None)
        def in_float64(dtype: Any) -> Scalars:
            # `where` evaluates the side that it discards, too.
            with np.errstate(all="ignore"):
                return self.rule.scalars(t, dtype)

        scalars = functools.lru_cache(None)(
            lambda dtype, multiplier: _scaled(in_float64(dtype), rate, multiplier, dtype)
        )
        # XLA fuses plain ops by itself, and lacks some of the kernels.
        use_kernels = not in_xla()
        ops, by_kernel = [], []
        for entry in entries:
            variable, gradient = entry.variable, entry.gradient
            dtype = state_dtype(variable.dtype)
            s = scalars(dtype, entry.multiplier)
            if isinstance(gradient, tf.IndexedSlices):
                values = tf.cast(gradient.values, dtype)
                if self.sparse == "lazy":
                    ops.append(self._update_rows(entry, gradient.indices, values, s))
                    continue
                gradient = tf.math.unsorted_segment_sum(values, gradient.indices, variable.shape[0])
            if (
                use_kernels
                and variable.dtype.base_dtype == dtype
                and self.rule.has_kernel(variable)
            ):
                entry = entry._replace(gradient=gradient)
                # Not every kernel takes the gradient, which may still have to read the variable.
                with tf.control_dependencies([gradient]):
                    ops.append(self.rule.kernel(entry, s, self._use_locking))
                by_kernel.append((entry, s))
            else:
                ops.append(self._update_whole(entry, tf.cast(gradient, dtype), s))
        if by_kernel:
            with tf.control_dependencies(ops):
                ops += self.rule.after_kernels(by_kernel, self._use_locking)
        return tf.group([op for op in ops if op is not None])

    def _update_whole(self, entry: Entry, gradient: Any, s: Scalars) -> Any:
        stored = [entry.variable, *entry.slots]
        with tf.device(entry.variable.device):
            values = self._new_values([v.read_value() for v in stored], gradient, s)
            with tf.control_dependencies(values):
                locking = self._use_locking
                return tf.group(
                    [v.assign(x, locking, read_value=False) for v, x in zip(stored, values)]
                )

    def _update_rows(self, entry: Entry, indices: Any, gradients: Any, s: Scalars) -> Any:
        stored = [entry.variable, *entry.slots]
        with tf.device(entry.variable.device):
            rows, places = tf.unique(indices)
            gradient = tf.math.unsorted_segment_sum(gradients, places, tf.size(rows))
            values = self._new_values([tf.gather(v, rows) for v in stored], gradient, s)
            with tf.control_dependencies(values):
                return tf.group(
                    [_scatter(v, rows, x, self._use_locking) for v, x in zip(stored, values)]
                )

    def _new_values(self, old: Sequence[Any], gradient: Any, s: Scalars) -> list[Any]:
        x, *slots = old
        change, new_slots = self.rule.formula(gradient, slots, s)
        return [tf.cast(tf.cast(x, change.dtype) - change, x.dtype), *new_slots]


def _scaled(scalars: Scalars, rate: Any, multiplier: float, dtype: Any) -> Scalars:
    rate = rate if multiplier == 1 else rate * multiplier
    return {
        key: cast(s * rate if key.startswith("rate") else s, dtype) for key, s in scalars.items()
    }


def _scatter(variable: Any, rows: Any, values: Any, use_locking: bool) -> Any:
    """The variable's own method would read the whole table back."""
    if is_resource(variable):
        return tf.raw_ops.ResourceScatterUpdate(
            resource=variable.handle, indices=rows, updates=values
        )
    return tf.raw_ops.ScatterUpdate(
        ref=variable, indices=rows, updates=values, use_locking=use_locking
    )
