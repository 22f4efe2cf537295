"""One step of a rule on a list of variables: the part that both front ends share."""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import warnings
from typing import Any, Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from . import _build
from ._rules import Entry, Rule, Scalars
from ._scalars import cast, float64
from ._tensors import in_xla, is_resource, row_count, run_kernel, state_dtype, summed_for_scatter
from ._validation import require_number, require_real


class Stepper:
    """A rule, with the options that every fused optimizer has."""

    def __init__(
        self,
        rule: Rule,
        sparse: str,
        lr_multiplier: Mapping[str, float] | None,
        native: bool = False,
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
            prefix: require_number(f"lr_multiplier[{prefix!r}]", factor)
            for prefix, factor in (lr_multiplier or {}).items()
        }
        self.set_native(native)

    def set_native(self, native: bool) -> None:
        if native not in (True, False):
            raise ValueError(f"native must be True or False, not {native!r}")
        if native:
            _build.library()
            try:
                # Not sooner: it needs a recent TensorFlow, and hooks into its tracing.
                importlib.import_module("._native", __package__)
            except ImportError as error:
                raise _build.Unavailable(f"a hook that this TensorFlow lacks ({error})") from None
        self.native = bool(native)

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
        # Each replica has worked out the same scheduled rate.
        scalars = float64(steps_done) + 1, float64(strategy.experimental_local_results(rate)[0])
        # A strategy runs an update on the device of the variable that it is given.
        by_device = collections.defaultdict(list)
        for entry in entries:
            require_real(entry.variable)
            by_device[entry.variable.device].append(entry)
        updates = [
            strategy.extended.update(own[0].variable, self._apply, args=(own, *scalars))
            for own in by_device.values()
        ]
        return tf.group([op for op in updates if op is not None])

    def _apply(self, _: Any, entries: Iterable[Entry], t: Any, rate: Any) -> Any:
        @functools.lru_cache(None)
        def in_float64(dtype: Any) -> Scalars:
            # `where` evaluates the side that it discards, too.
            with np.errstate(all="ignore"):
                return self.rule.scalars(t, dtype)

        def scalars(entry: Entry, dtype: Any) -> Scalars:
            state = state_dtype(entry.variable.dtype)
            key = state, dtype, entry.multiplier, id(entry.decay)
            if key not in known:
                decay = {} if entry.decay is None else {"rate_decay": float64(entry.decay)}
                known[key] = _scaled({**in_float64(state), **decay}, rate, entry.multiplier, dtype)
            return known[key]

        if self.native:
            from . import _native

        known: dict[Any, Scalars] = {}
        # XLA fuses plain ops by itself, and lacks some of the kernels.
        use_kernels = not in_xla()
        use_native = use_kernels and self.native and _native.is_usable()
        ops, by_kernel, in_one_pass = [], [], []
        for entry in entries:
            variable, gradient = entry.variable, entry.gradient
            dtype = state_dtype(variable.dtype)
            if isinstance(gradient, tf.IndexedSlices):
                values = tf.cast(gradient.values, dtype)
                if self.sparse == "lazy":
                    s = scalars(entry, dtype)
                    ops.append(self._update_rows(entry, gradient.indices, values, s))
                    continue
                gradient = tf.math.unsorted_segment_sum(
                    values, gradient.indices, row_count(variable)
                )
            gradient = tf.convert_to_tensor(gradient)
            if gradient.dtype.base_dtype != variable.dtype.base_dtype:
                gradient = tf.cast(gradient, dtype)
            entry = entry._replace(gradient=gradient)
            if use_native and _native.serves(variable):
                in_one_pass.append((entry, scalars(entry, tf.float64)))
                continue
            s = scalars(entry, dtype)
            if (
                use_kernels
                and variable.dtype.base_dtype == dtype
                and self.rule.has_kernel(variable)
            ):
                # Not every kernel takes the gradient, which may still have to read the variable.
                with tf.control_dependencies([gradient]), self._after_decay(variable, s):
                    ops.append(self.rule.kernel(entry, s, self._use_locking))
                by_kernel.append((entry, s))
            else:
                ops.append(self._update_whole(entry, tf.cast(gradient, dtype), s))
        if by_kernel:
            with tf.control_dependencies(ops):
                ops += self.rule.after_kernels(by_kernel, self._use_locking)
        if in_one_pass:
            ops.append(_native.update(self.rule, in_one_pass))
        return tf.group([op for op in ops if op is not None])

    def _after_decay(self, variable: Any, s: Scalars) -> Any:
        if "rate_decay" not in s:
            return contextlib.nullcontext()
        inputs = {"alpha": s["rate_decay"], "delta": variable.read_value()}
        decay = run_kernel(
            "ApplyGradientDescent", {"var": variable}, **inputs, use_locking=self._use_locking
        )
        return tf.control_dependencies([decay])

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
            summed = summed_for_scatter(tf.IndexedSlices(gradients, indices), entry.variable)
            rows = summed.indices
            values = self._new_values([tf.gather(v, rows) for v in stored], summed.values, s)
            with tf.control_dependencies(values):
                return tf.group(
                    [_scatter(v, rows, x, self._use_locking) for v, x in zip(stored, values)]
                )

    def _new_values(self, old: Sequence[Any], gradient: Any, s: Scalars) -> list[Any]:
        x, *slots = old
        change, new_slots = self.rule.formula(gradient, slots, s)
        wide = tf.cast(x, change.dtype)
        change = change + s["rate_decay"] * wide if "rate_decay" in s else change
        return [tf.cast(wide - change, x.dtype), *new_slots]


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
