"""What each API generation asks of an optimizer, around a formula's `update`."""

import keras
import tensorflow as tf
import tf_keras

from optconform import Implementation


class Frame:
    def keep(self, kwargs):
        for name in self.fields:
            setattr(self, name, kwargs.get(name, getattr(self.rule(), name)))

    def others(self, kwargs):
        return {name: value for name, value in kwargs.items() if name not in self.fields}

    def settings(self):
        return {name: getattr(self, name) for name in self.fields}

    @classmethod
    def implementation(cls):
        def build(h):
            return cls(learning_rate=h.learning_rate, **{n: getattr(h, n) for n in cls.fields})

        return Implementation(cls.rule, build, cls.__name__)


class V1(Frame, tf.compat.v1.train.Optimizer):
    first_count = tf.int64.as_numpy_dtype(0)

    def __init__(self, learning_rate, **kwargs):
        super().__init__(False, "port")
        self.learning_rate = learning_rate
        self.keep(kwargs)

    def _create_slots(self, var_list):
        first = min(var_list, key=lambda variable: variable.name)
        self._create_non_slot_variable(self.first_count, "count", first)
        for variable in var_list:
            for name in self.slot_names:
                self._zeros_slot(variable, name, "port")

    def count(self):
        with tf.init_scope():
            graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
            return self._get_non_slot_variable("count", graph)

    def step(self):
        return self.count() + 1

    def rate(self):
        return self._call_if_callable(self.learning_rate)

    def slots_of(self, variable):
        return [self.get_slot(variable, name) for name in self.slot_names]

    def _resource_apply_dense(self, grad, var):
        return self.update(var, self.slots_of(var), grad, self.step(), self.rate())

    def _apply_dense(self, grad, var):
        return self._resource_apply_dense(grad, var)

    def _apply_sparse_duplicate_indices(self, grad, var):
        return self._resource_apply_dense(grad, var)

    def _resource_apply_sparse_duplicate_indices(self, grad, var, indices):
        return self._resource_apply_dense(tf.IndexedSlices(grad, indices), var)

    def _finish(self, update_ops, name_scope):
        with tf.control_dependencies(update_ops):
            return tf.group(self.count().assign_add(1), name=name_scope)


class Legacy(Frame, tf_keras.optimizers.legacy.Optimizer):
    def __init__(self, learning_rate=0.001, name="port", **kwargs):
        super().__init__(name, **self.others(kwargs))
        self._set_hyper("learning_rate", kwargs.get("lr", learning_rate))
        self._set_hyper("decay", self._initial_decay)
        self.keep(kwargs)

    def _create_slots(self, var_list):
        for name in self.slot_names:
            for variable in var_list:
                self.add_slot(variable, name)

    def rate(self):
        return self._decayed_lr(tf.float32)

    def _resource_apply_dense(self, grad, var):
        slots = [self.get_slot(var, name) for name in self.slot_names]
        return self.update(var, slots, grad, self.iterations + 1, self.rate())

    def _resource_apply_sparse_duplicate_indices(self, grad, var, indices, **kwargs):
        return self._resource_apply_dense(tf.IndexedSlices(grad, indices), var)

    def get_config(self):
        rate = self._serialize_hyperparameter("learning_rate")
        return {**super().get_config(), "learning_rate": rate, **self.settings()}


class Keras2(Frame, tf_keras.optimizers.Optimizer):
    def __init__(self, learning_rate=0.001, name="port", **kwargs):
        super().__init__(name, **self.others(kwargs))
        self._learning_rate = self._build_learning_rate(learning_rate)
        self.keep(kwargs)

    def build(self, var_list):
        super().build(var_list)
        if not getattr(self, "_built", False):
            self._built = True
            make = self.add_variable_from_reference
            self.state = [[make(v, name) for name in self.slot_names] for v in var_list]

    def update_step(self, gradient, variable):
        slots = self.state[self._index_dict[self._var_key(variable)]]
        self.update(variable, slots, gradient, self.iterations + 1, self.learning_rate)

    def get_config(self):
        rate = self._serialize_hyperparameter(self._learning_rate)
        return {**super().get_config(), "learning_rate": rate, **self.settings()}


class Keras3(Frame, keras.optimizers.Optimizer):
    def __init__(self, learning_rate=0.001, **kwargs):
        super().__init__(learning_rate, **self.others(kwargs))
        self.keep(kwargs)

    def build(self, variables):
        super().build(variables)
        make = self.add_variable_from_reference
        self.state = [[make(v, name) for name in self.slot_names] for v in variables]

    def slots_of(self, variable):
        return [slot.value for slot in self.state[self._get_variable_index(variable)]]

    def update_step(self, gradient, variable, learning_rate):
        self.update(variable, self.slots_of(variable), gradient, self.iterations + 1, learning_rate)

    def get_config(self):
        return {**super().get_config(), **self.settings()}
