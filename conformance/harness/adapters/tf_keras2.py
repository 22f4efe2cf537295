"""Keras 2's two generations: OptimizerV2, and its successor from 2.11."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import tensorflow as tf

from optconform.conformance.harness.adapters.base import Run
from optconform.conformance.harness.adapters.tf_modes import Session
from optconform.conformance.harness.adapters.tf_run import TensorFlowRun
from optconform.conformance.harness.outcomes import NotRun


def _base_module(optimizer: Any) -> Any:
    """Several copies of Keras can be installed at once, and each accepts only its own classes."""
    modules = [sys.modules.get(base.__module__) for base in reversed(type(optimizer).__mro__)]
    return next(module for module in modules if hasattr(module, "learning_rate_schedule"))


class KerasRun(TensorFlowRun):
    """What every Keras generation shares."""

    def _schedule(self, schedule: Any) -> Any:
        schedules = _base_module(self._build(learning_rate=1.0)).learning_rate_schedule
        methods = {"__call__": lambda _, step: schedule(step), "get_config": lambda _: {}}
        return type("Schedule", (schedules.LearningRateSchedule,), methods)()

    def set_rate(self, rate: float) -> None:
        if self.setup.rate != "assigned":
            super().set_rate(rate)
        elif isinstance(self.mode, Session):
            with self.mode.scope():
                variable = self.optimizer.learning_rate
            self.mode.initialize()
            self._assign([variable], [rate])
        else:
            self.optimizer.learning_rate = rate

    def copy_weights_from(self, other: Run) -> None:
        self.optimizer.set_weights(other.optimizer.get_weights())

    def iterations(self) -> int:
        return int(self._read([self.optimizer.iterations])[0])


class LegacyRun(KerasRun):
    def _with_loss_scale(self) -> Any:
        package = _base_module(self.optimizer).__name__.split(".")[0]
        if package != "tensorflow":
            keras = tf.keras if package == "keras" else importlib.import_module(package)
            return keras.mixed_precision.LossScaleOptimizer(self.optimizer)
        if not tf.__version__.startswith("1."):
            raise NotRun("TensorFlow cannot: its private copy of Keras has no loss scaling")
        return tf.keras.mixed_precision.experimental.LossScaleOptimizer(self.optimizer, "dynamic")


class Keras2Run(LegacyRun):
    builds_first = True
