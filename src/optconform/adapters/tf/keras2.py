"""Keras 2's two generations: OptimizerV2, and its successor from 2.11."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import tensorflow as tf

from optconform.reference.fields import hyperparameters_of

from ...errors import NotOffered, PortError
from ...spelling import Holder, Spelling, defaults_in, parameters_of
from ..base import Adapter
from ..calls import CONSTRUCTING, calling
from ..capabilities import Capability
from ..keras_backends import schedule_of
from .adapter import TensorFlowAdapter
from .modes import Session, cannot


def _base_module(optimizer: Any) -> Any:
    """Return the module of an optimizer's base class.

    Several copies of Keras can be installed at once, and each accepts only its own classes.
    """
    modules = [sys.modules.get(base.__module__) for base in reversed(type(optimizer).__mro__)]
    return next(module for module in modules if hasattr(module, "learning_rate_schedule"))


class KerasAdapter(TensorFlowAdapter):
    """What every Keras generation shares."""

    def _remade(self, optimizer: Any) -> Any:
        if Capability.CONFIG in self.setup.through:
            config = self._config_of(self.setup.model or optimizer)
            with calling("`from_config(get_config())`"):
                return type(optimizer).from_config(config)
        if Capability.LEGACY in self.setup.through:
            config = {**self._config_of(optimizer), **self.setup.legacy_arguments}
            with calling(CONSTRUCTING):
                return type(optimizer)(**config)
        return optimizer

    def _config_of(self, optimizer: Any) -> Any:
        try:
            with calling("`get_config()`"):
                return optimizer.get_config()
        except PortError as refusal:
            # Keras does not promise that an arbitrary function fits into a config.
            functions = [
                name for name, value in vars(self.trial.settings).items() if callable(value)
            ]
            if functions:
                raise NotOffered(f"{functions[0]} in a config") from refusal
            raise

    def _schedule(self, schedule: Any) -> Any:
        return schedule_of(
            _base_module(self.build(learning_rate=1.0)).learning_rate_schedule, schedule
        )

    def set_rate(self, rate: float) -> None:
        if self.setup.rate is not Capability.RATE_ASSIGNED:
            super().set_rate(rate)
        elif isinstance(self.executor, Session):
            with self.executor.scope(), calling("reading `learning_rate`"):
                variable = self.optimizer.learning_rate
            self.executor.initialize()
            self._assign([variable], [rate])
        else:
            with calling("setting `learning_rate`"):
                self.optimizer.learning_rate = rate

    def settable(self) -> list[str]:
        return list(self._attributes())

    def _attributes(self) -> dict[str, Holder]:
        """Return, by hyperparameter, the attributes that the API promises can be assigned."""
        return {"learning_rate": Holder("learning_rate", ("learning_rate",))}

    def change(self, group: int, name: str, value: Any) -> None:
        attribute = self._attributes()[name]
        with calling(f"setting `{attribute.name}`"):
            setattr(self.optimizer, attribute.name, attribute.write({name: value}))

    @calling("`set_weights(get_weights())`")
    def load_from(self, other: Adapter) -> None:
        self.optimizer.set_weights(other.optimizer.get_weights())

    @calling("`finalize_variable_values`")
    def finalize(self) -> None:
        self.optimizer.finalize_variable_values(self.variables)

    def iterations(self) -> int:
        with calling("reading `iterations`"):
            iterations = self.optimizer.iterations
        return int(self._read([iterations])[0])


class Keras2Adapter(KerasAdapter):
    """The optimizers of Keras 2.11 and later, which `tf_keras` carries on."""

    builds_first = True

    def _with_loss_scale(self) -> Any:
        package = _base_module(self.optimizer).__name__.split(".")[0]
        if package != "tensorflow":
            keras = tf.keras if package == "keras" else importlib.import_module(package)
            return keras.mixed_precision.LossScaleOptimizer(self.optimizer)
        if not tf.__version__.startswith("1."):
            raise cannot("its private copy of Keras has no loss scaling")
        return tf.keras.mixed_precision.experimental.LossScaleOptimizer(self.optimizer, "dynamic")


class LegacyAdapter(Keras2Adapter):
    """OptimizerV2, which is `optimizers.legacy` from Keras 2.11 on."""

    builds_first = False

    def _attributes(self) -> dict[str, Holder]:
        """Add each hyperparameter that is held in a variable, as OptimizerV2 does."""
        optimizer, settings = self.optimizer, self.trial.settings
        usual = defaults_in(parameters_of(type(optimizer)))
        held = {n: x for n, x in usual.items() if isinstance(getattr(optimizer, n, 0), tf.Variable)}
        spelling = Spelling(settings, held)
        found = {
            field: x for field in hyperparameters_of(settings) for x in spelling.holders(field)[:1]
        }
        return {**super()._attributes(), **found}
