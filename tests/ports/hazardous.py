"""Ports that conform, and that one hazard check must each report."""

import tensorflow as tf

from tests.ports.catalogue import caught_by
from tests.ports.formulas import Adam, Adamirror, RAdam
from tests.ports.frames import V1, Keras3, Legacy


@caught_by("float16_range")
class StateInFloat16(Adam, V1):
    pass


@caught_by("bfloat16_settings")
class StateInBfloat16(Adam, Keras3):
    def update(self, variable, slots, g, t, rate):
        self.beta2 = float(tf.cast(self.beta2, variable.dtype))
        return super().update(variable, slots, g, t, rate)


@caught_by("float64_accuracy")
class Float32Scalars(Adam, Legacy):
    pass


@caught_by("cancellation")
class RhoInFloat32(RAdam, V1):
    pass


@caught_by("late_steps_in_16_bits")
class StepInTheWeightsDtype(RAdam, Legacy):
    def update(self, variable, slots, g, t, rate):
        return super().update(variable, slots, g, tf.cast(t, variable.dtype), rate)


@caught_by("bad_indices")
class DropsNegativeIndices(Adam, V1):
    pass


@caught_by("kernel_audit")
class UsesAnOpWithoutAGpuKernel(Adam, V1):
    def step(self):
        return tf.strings.to_number(tf.strings.as_string(super().step()))


@caught_by("kernel_audit")
class PutsTextOnTheDevice(Adam, V1):
    def step(self):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=True, data=["never shown"])]):
            return super().step()


@caught_by("unknown_shapes")
class NeedsStaticShapes(Adam, V1):
    def working_dtype(self, variable):
        variable.shape.as_list()
        return super().working_dtype(variable)


@caught_by("xla")
class DoesNotCompile(UsesAnOpWithoutAGpuKernel):
    pass


@caught_by("bfloat16")
class RefusesBfloat16(Adam, V1):
    def working_dtype(self, variable):
        return {d: d for d in (tf.float16, tf.float32, tf.float64)}[variable.dtype.base_dtype]


@caught_by("extreme_gradients")
class NarrowsFloat64(RAdam, Keras3):
    def working_dtype(self, variable):
        return tf.float32


@caught_by("gradients_are_left_alone")
class ClearsItsGradients(Adamirror, Legacy):
    def apply_gradients(self, pairs, *args, **kwargs):
        update = super().apply_gradients(pairs, *args, **kwargs)
        for gradient, _ in pairs:
            if isinstance(gradient, tf.Variable):
                gradient.assign(0 * gradient)
        return update
