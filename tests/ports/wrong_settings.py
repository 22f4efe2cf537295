"""Ports that mishandle a hyperparameter, a wrapper or a device."""

import tensorflow as tf

from tests.ports.catalogue import caught_by
from tests.ports.formulas import Adam, Adamirror, AMSGrad, PowerSign, RAdam
from tests.ports.frames import V1, Keras2, Keras3, Legacy


@caught_by("each_hyperparameter")
class ZeroMeansDefault(Adam, Keras2):
    def keep(self, kwargs):
        super().keep({**kwargs, "beta1": kwargs["beta1"] or 0.9})


@caught_by("each_hyperparameter")
class ThresholdFourAndAHalf(RAdam, Legacy):
    threshold = 4.5


@caught_by("each_hyperparameter")
class RateCapped(PowerSign, V1):
    def rate_for(self, variable, rate):
        return tf.minimum(rate, 1.0)


@caught_by("rate_as_tensor")
class RateNotCast(Adam, V1):
    def _resource_apply_dense(self, grad, var):
        rate = tf.convert_to_tensor(self.rate(), var.dtype.base_dtype)
        return self.update(var, self.slots_of(var), grad, self.step(), rate)


@caught_by("changing_rate")
class RateFrozenByTracing(AMSGrad, Keras3):
    def update_step(self, gradient, variable, learning_rate):
        with tf.init_scope():
            rate = tf.identity(self.learning_rate)
        super().update_step(gradient, variable, rate)


@caught_by("changing_rate")
class CallableCalledOnce(Adamirror, V1):
    def __init__(self, learning_rate, **kwargs):
        super().__init__(learning_rate() if callable(learning_rate) else learning_rate, **kwargs)


@caught_by("changing_rate")
class ScheduleNotEvaluated(RAdam, Legacy):
    def rate(self):
        return self._get_hyper("learning_rate", tf.float32)


class Multiplied(Adam):
    fields = (*Adam.fields, "lr_multiplier")

    def factors(self, name):
        return [f for key, f in (self.lr_multiplier or {}).items() if name.startswith(key)]

    def rate_for(self, variable, rate):
        return rate * [1.0, *self.factors(variable.name)][-1]


@caught_by("multipliers")
class FirstMultiplierWins(Multiplied, V1):
    def factors(self, name):
        return super().factors(name)[:1]


@caught_by("multipliers")
class MultiplierMatchesAnywhere(Multiplied, Legacy):
    def factors(self, name):
        return [f for key, f in (self.lr_multiplier or {}).items() if key in name]


@caught_by("multipliers")
class MultiplierZeroIgnored(Multiplied, V1):
    def factors(self, name):
        return [factor or 1.0 for factor in super().factors(name)]


@caught_by("multipliers_on_a_schedule")
class MultipliedRateCached(Multiplied, Legacy):
    def rate_for(self, variable, rate):
        if self.factors(variable.name):
            rate = vars(self).setdefault("first_rate", rate)
        return super().rate_for(variable, rate)


@caught_by("multipliers_with_decay")
class FrozenLayersStillDecay(Multiplied, Keras3):
    pass


@caught_by("legacy_decay")
class DecayIgnored(Adam, Legacy):
    def __init__(self, decay=0.0, **kwargs):
        super().__init__(**kwargs)


@caught_by("legacy_lr_alias")
class AliasIgnored(PowerSign, Legacy):
    def __init__(self, lr=None, **kwargs):
        super().__init__(**kwargs)


@caught_by("config_round_trip")
class ConfigOmitsEpsilon(AMSGrad, Keras3):
    def settings(self):
        return {"beta1": self.beta1, "beta2": self.beta2}


@caught_by("config_round_trip")
class ConfigOmitsSignDecay(PowerSign, Legacy):
    def settings(self):
        return {"base": self.base, "beta": self.beta}


@caught_by("legacy_set_weights")
class SetWeightsNeedsAStep(AMSGrad, Legacy):
    def set_weights(self, weights):
        super().set_weights([weights[0], *weights[1:]])


@caught_by("minimize_with_a_callable_loss")
class MinimizeNeedsATensor(Adam, V1):
    def minimize(self, loss, var_list):
        return self.apply_gradients(zip(tf.gradients(loss, var_list), var_list))


@caught_by("mirrored_strategy")
class ReplicasAveraged(Adam, Legacy):
    def _aggregate_gradients(self, pairs):
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        summed = super()._aggregate_gradients(pairs)
        return [(tf.math.scalar_mul(1 / replicas, g), v) for g, v in summed]


@caught_by("mirrored_strategy")
class ReplicasNotCombined(RAdam, Keras3):
    def _all_reduce_sum_gradients(self, pairs):
        return pairs


@caught_by("mirrored_schedule")
class ScheduleCountsEachReplica(Adam, Keras3):
    def _get_current_learning_rate(self):
        replicas = self._distribution_strategy.num_replicas_in_sync
        if callable(self._learning_rate) and replicas > 1:
            return self._learning_rate(self.iterations * replicas)
        return super()._get_current_learning_rate()


@caught_by("loss_scaling")
class SkippedStepsMoveState(Adam, Keras2):
    """Wipes its first moment when the count has moved on without it."""

    def build(self, var_list):
        if not getattr(self, "_built", False):
            self.applied = self.add_variable((), tf.int64)
        super().build(var_list)

    def update_step(self, gradient, variable):
        m = self.state[self._index_dict[self._var_key(variable)]][0]
        m.assign(m * tf.cast(self.applied >= self.iterations, m.dtype))
        self.applied.assign(self.iterations + 1)
        super().update_step(gradient, variable)


@caught_by("each_option", "loss_scale_factor is ignored")
class FixedLossScaleNotUndone(Adam, Keras3):
    def apply(self, grads, trainable_variables):
        scale = self.loss_scale_factor
        return super().apply([g * scale for g in grads] if scale else grads, trainable_variables)


@caught_by("on_second_cpu")
class SlotsOnTheFirstCpu(Adamirror, Keras3):
    def add_variable_from_reference(self, variable, name):
        with tf.device("/CPU:0"):
            return self.add_variable(variable.shape, dtype=variable.dtype, name=name)


@caught_by("on_gpu")
class SlotsOffTheGpu(SlotsOnTheFirstCpu):
    pass


@caught_by("each_option")
class DebiasingCountsMicroSteps(Adam, Keras3):
    def update_step(self, gradient, variable, learning_rate):
        self.update(
            variable, self.slots_of(variable), gradient, self._iterations + 1, learning_rate
        )


@caught_by("each_option", "clipnorm is ignored")
class ClippingNotPassedOn(Adam, Keras2):
    def __init__(self, clipnorm=None, **kwargs):
        super().__init__(**kwargs)
