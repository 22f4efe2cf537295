"""Ports that lose, share or miscount their state."""

import numpy as np
import tensorflow as tf

from tests.ports.catalogue import caught_by
from tests.ports.formulas import Adam, Adamirror, AMSGrad, PowerSign, RAdam
from tests.ports.frames import V1, Keras2, Keras3, Legacy


@caught_by("dense_updates")
class CountsInPython(Adam, V1):
    calls = 0

    def _prepare(self):
        self.calls += 1

    def step(self):
        return self.calls


@caught_by("long_run")
class StopsDebiasing(AMSGrad, Keras2):
    def corrections(self, t):
        return super().corrections(tf.where(t > 200, 1e6, t))


@caught_by("long_run")
class RestartsEveryThousandSteps(Adam, Legacy):
    def direction(self, g, t, m, v):
        return super().direction(g, t, m * tf.cast(tf.not_equal(t % 1000, 0), m.dtype), v)


@caught_by("thousands_of_steps")
class CountsInFloat16(Adam, V1):
    first_count = np.float16(0)


@caught_by("late_steps")
class CountsInInt16(RAdam, V1):
    first_count = np.int16(0)


@caught_by("late_steps")
class CountCapped(RAdam, V1):
    def step(self):
        return tf.minimum(super().step(), 5000)


@caught_by("counters_advance_once_a_step")
class UnusedCountPerVariable(PowerSign, V1):
    def _finish(self, update_ops, name_scope):
        with tf.control_dependencies(update_ops):
            return tf.group(self.count().assign_add(len(update_ops)))


@caught_by("iterations")
class ForgetsTheGlobalStep(Adam, V1):
    def apply_gradients(self, pairs, global_step=None, name=None):
        return super().apply_gradients(pairs)


@caught_by("reads_and_writes_are_ordered")
class UnorderedIncrement(RAdam, V1):
    def _finish(self, update_ops, name_scope):
        return tf.group(*update_ops, self.count().assign_add(1))


@caught_by("repeated_runs")
class SometimesReadsLate(Adam, V1):
    """A race whose rare outcome is certain to come: on one step in 32, it reads the new count."""

    def step(self):
        return super().step() + tf.cast(tf.equal(self.count() % 32, 31), tf.int64)


@caught_by("slots")
class SlotsNotListed(Adam, V1):
    def variables(self):
        return [self.count()]


@caught_by("slots")
class SlotsByShape(AMSGrad, Keras3):
    def build(self, variables):
        super().build(list({tuple(v.shape): v for v in variables}.values()))
        self.by_shape = {tuple(slots[0].shape): slots for slots in self.state}

    def _check_variables_are_known(self, variables):
        pass

    def slots_of(self, variable):
        return [slot.value for slot in self.by_shape[tuple(variable.shape)]]


@caught_by("twin_names")
class SlotsByName(Adamirror, V1):
    def slots_of(self, variable):
        return vars(self).setdefault(variable.name, super().slots_of(variable))


@caught_by("changing_variable_lists")
class SlotsByPosition(Adam, Keras3):
    def apply(self, grads, variables):
        self.positions = {id(v.value): i for i, v in enumerate(variables)}
        return super().apply(grads, variables)

    def slots_of(self, variable):
        return [slot.value for slot in self.state[self.positions[id(variable)]]]


@caught_by("sharing")
class SlotsPerUpdateOp(Adam, V1):
    def _create_slots(self, var_list):
        if not tf.executing_eagerly():
            self._slots = {}
        super()._create_slots(var_list)


@caught_by("two_optimizers")
class SettingsOnTheClass(PowerSign, Keras2):
    def keep(self, kwargs):
        for name in self.fields:
            setattr(type(self), name, kwargs[name])


@caught_by("new_optimizer_on_used_variables")
class SlotsOnTheVariable(Adam, V1):
    def slots_of(self, variable):
        return vars(variable).setdefault("port_slots", super().slots_of(variable))


@caught_by("two_sessions")
class CountKeptFromTheFirstGraph(RAdam, V1):
    def count(self):
        return vars(self).setdefault("first_counter", super().count())


@caught_by("two_sessions")
class ListsEveryGraph(Adam, V1):
    def variables(self):
        return [slot for slots in self._slots.values() for slot in slots.values()]


class UntrackedCount:
    def count(self):
        if "own_count" not in vars(self):
            with tf.init_scope():
                self.own_count = tf.compat.v1.Variable(0, trainable=False)
        return self.own_count


@caught_by("checkpoint_resume")
class CountNotSaved(UntrackedCount, Adam, V1):
    pass


@caught_by("checkpoint_resume")
class SignDecayStartsOver(UntrackedCount, PowerSign, V1):
    pass


@caught_by("checkpoint_resume")
class MaximumNotSaved(AMSGrad, Legacy):
    slot_names = ("m", "v")

    def update(self, variable, slots, g, t, rate):
        untracked = vars(self).setdefault("maxima", {})
        if variable.ref() not in untracked:
            with tf.init_scope():
                untracked[variable.ref()] = tf.Variable(tf.zeros(variable.shape, variable.dtype))
        return super().update(variable, [*slots, untracked[variable.ref()]], g, t, rate)


@caught_by("reads_and_writes_are_ordered")
class UnorderedRefIncrement(RAdam, V1):
    def _finish(self, update_ops, name_scope):
        if hasattr(self.count(), "handle"):
            return super()._finish(update_ops, name_scope)
        return tf.group(*update_ops, self.count().assign_add(1))


@caught_by("reads_and_writes_are_ordered")
class MovesBeforeItsGradientIsRead(Adam, V1):
    def _resource_apply_dense(self, grad, var):
        with tf.control_dependencies([var.assign_add(tf.zeros(var.shape, var.dtype.base_dtype))]):
            return super()._resource_apply_dense(grad, var)


@caught_by("late_steps")
class UnlistedCountCapped(UntrackedCount, RAdam, V1):
    def step(self):
        return tf.minimum(super().step(), 5000)


@caught_by("keras_files")
class SavesOnlyItsCountWithAModel(Adam, Keras3):
    def save_own_variables(self, store):
        store["count"] = self.iterations.numpy()

    def load_own_variables(self, store):
        self._iterations.assign(store["count"][()])


@caught_by("weight_average")
class AveragesAtItsDefaultMomentum(Adam, Keras3):
    def _update_model_variables_moving_average(self, variables):
        self.ema_momentum = 0.99
        super()._update_model_variables_moving_average(variables)
