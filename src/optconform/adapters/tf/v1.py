"""`tf.compat.v1.train.Optimizer`."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

import tensorflow as tf

from ...trial import Gradient
from ..calls import calling
from ..capabilities import Capability
from .adapter import Pairs, TensorFlowAdapter
from .modes import Session, v1


class V1Adapter(TensorFlowAdapter):
    _global_step: Any = None

    def renew(self) -> None:
        self._global_step = None
        # Schedules in this API are functions of the global step. Otherwise users may pass none.
        is_scheduled = any(map(callable, vars(self.trial.settings).values()))
        if is_scheduled or Capability.ITERATIONS in self.setup.through:
            with self.executor.initializing():
                self._shared_step()
        super().renew()

    def _shared_step(self) -> Any:
        """Return the global step, which is made when first asked for."""
        if self._global_step is None:
            with self._scope():
                self._global_step = v1.Variable(
                    0,
                    trainable=False,
                    dtype=tf.int64,
                    name="global_step",
                    use_resource=self._use_resource,
                )
        return self._global_step

    def _schedule(self, schedule: Any) -> Any:
        """Return a tensor in a graph and a callable elsewhere, as `exponential_decay` does."""
        if isinstance(self.executor, Session):
            return schedule(self._global_step)
        return lambda: schedule(self._global_step)

    def _with_loss_scale(self) -> Any:
        return v1.train.experimental.MixedPrecisionLossScaleOptimizer(self.optimizer, "dynamic")

    def _apply(self, pairs: Pairs) -> Any:
        return self._outer.apply_gradients(pairs, global_step=self._global_step)

    def _minimize(self, loss: Any, variables: list[Any]) -> Any:
        return self._outer.minimize(loss, self._global_step, variables)

    def iterations(self) -> int:
        return int(self._read([self._global_step])[0])

    def foreign_state(self) -> list[str]:
        return [v.name for v in self._listed() if v.graph is not self.executor.graph]

    def _checkpoint(self) -> Any:
        checkpoint = super()._checkpoint()
        checkpoint.global_step = self._global_step
        return checkpoint

    def save(self, folder: Path) -> None:
        if not isinstance(self.executor, Session):
            return super().save(folder)
        with self.executor.running(), calling("`Saver.save`"):
            v1.train.Saver().save(
                self.executor.session, str(folder / "saver"), write_meta_graph=False
            )

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        if not isinstance(self.executor, Session):
            return super().restore(folder, gradients)
        self._create_state(gradients)
        with self.executor.running(), calling("`Saver.restore`"):
            v1.train.Saver().restore(self.executor.session, str(folder / "saver"))
