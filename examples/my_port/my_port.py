"""Adam for Keras 3, as someone might port it."""

import keras
import tensorflow as tf
from keras import ops


class MyAdam(keras.optimizers.Optimizer):
    def __init__(self, learning_rate=0.001, beta_1=0.9, beta_2=0.999, epsilon=1e-8, **kwargs):
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def build(self, variables):
        super().build(variables)
        self.m = [self.add_variable_from_reference(variable, "m") for variable in variables]
        self.v = [self.add_variable_from_reference(variable, "v") for variable in variables]

    def update_step(self, gradient, variable, learning_rate):
        i, dtype = self._get_variable_index(variable), variable.dtype
        # Making a sparse gradient dense also sums its repeated rows.
        g = tf.convert_to_tensor(gradient)
        t = ops.cast(self.iterations + 1, "float32")
        self.m[i].assign(self.beta_1 * self.m[i] + (1 - self.beta_1) * g)
        self.v[i].assign(self.beta_2 * self.v[i] + (1 - self.beta_2) * g * g)
        m = self.m[i] / ops.cast(1 - self.beta_1**t, dtype)
        v = self.v[i] / ops.cast(1 - self.beta_2**t, dtype)
        self.assign_sub(variable, ops.cast(learning_rate, dtype) * m / (ops.sqrt(v) + self.epsilon))

    def reset_moments(self):
        """Forget the past gradients, as after a loss spike. The step count goes on."""
        for slot in self.m + self.v:
            slot.assign(ops.zeros_like(slot))

    def get_config(self):
        # Forgets epsilon: the known failure in my_port_conformance.py.
        return {**super().get_config(), "beta_1": self.beta_1, "beta_2": self.beta_2}
