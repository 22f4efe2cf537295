"""Run a Keras optimizer on a model of Keras's own layers, one step at a time on any backend."""

from __future__ import annotations

import contextlib
import copy
import importlib
import pickle
from typing import Any, Iterator

import numpy as np

from ...errors import TargetError
from ...spelling import MODELS, NAMED
from ..trainer import SAMPLE, RealWeight, Trainer, sole_optimizer


class KerasTrainer(Trainer):
    @property
    def keras(self) -> Any:
        return importlib.import_module("keras")

    @staticmethod
    def weights_in(model: Any) -> list[RealWeight]:
        weights = [x for x in getattr(model, "weights", ()) if hasattr(x, "path")]
        arrays = (np.ravel(x.numpy()) for x in weights)
        return [
            RealWeight(x.path, tuple(x.shape), x.dtype, y[:: y.size // SAMPLE + 1].astype(float))
            for x, y in zip(weights, arrays)
        ]

    def sample(self, form: str) -> Any:
        own = self.parts.model
        model = self._built_in() if own is None else self.scopes.enter_context(_lent(own))
        named = [(getattr(weight, "path", weight.name), weight) for weight in model.weights]
        return model if form in MODELS else named if form in NAMED else list(model.weights)

    def _built_in(self) -> Any:
        (words, width), (*kernel, _, filters), _, (_, units), *_, (_, outputs) = self.shapes
        layers, dtype = self.keras.layers, self.dtype
        stack = [
            self.keras.Input(kernel, dtype="int32", name="tokens"),
            layers.Embedding(words, width, name="embedding", dtype=dtype),
            layers.Conv2D(filters, kernel, data_format="channels_last", name="conv2d", dtype=dtype),
            layers.Dense(units, name="dense", dtype=dtype),
            layers.LayerNormalization(name="layer_normalization", dtype=dtype),
            layers.Dense(outputs, use_bias=False, name="lm_head", dtype=dtype),
        ]
        self._model = model = self.keras.Sequential(stack, name="model")
        self.weights = list(model.weights)
        self.names = [getattr(weight, "path", weight.name) for weight in self.weights]
        model.set_weights(self.split(self.native(self.parts.start)))
        return model

    def restart(self) -> None:
        self.build_optimizer()

    def build_optimizer(self) -> None:
        trainable = self._on_built_in() if self.parts.model is None else self._on_stand_ins()
        self.trained = [i for i, is_trained in enumerate(trainable) if is_trained]
        if not _is_built(self.optimizer):
            self.optimizer.build(self.of_trained(self.weights))
        self.is_scheduled = _holds(self.optimizer, self.keras.optimizers.schedules)

    def _on_built_in(self) -> list[bool]:
        """Make the optimizer, and return which weights it trains."""
        model = self._built_in()
        self.optimizer = sole_optimizer(self.make(self.sample), "one optimizer")
        if self._model is model:
            # It was made without the model, so it may be its user's own, or the last run's.
            self.optimizer = _twin_of(self.optimizer)
        return [id(x) in map(id, self._model.trainable_weights) for x in self.weights]

    def _on_stand_ins(self) -> list[bool]:
        """Make the optimizer for the user's model, and have it treat small variables alike."""
        with _lent(self.parts.model) as model:
            self.optimizer = _twin_of(sole_optimizer(self.make(self.sample), "one optimizer"))
            trainable = {x.path for x in model.trainable_weights}
        real = {x.path: x for x in model.weights}
        self.weights = list(
            map(self._stand_in, self.names, self.split(self.native(self.parts.start)))
        )
        # A stand-in has its weight's name. But Keras also excludes variables from decay by
        # identity.
        for each in _with_inner(self.optimizer):
            spared, key = vars(each).get("_exclude_from_weight_decay", set()), each._var_key
            spared |= {key(x) for x in self.weights if key(real[x.path]) in spared}
        return [name in trainable for name in self.names]

    def _stand_in(self, path: str, start: np.ndarray) -> Any:
        *layers, name = path.split("/")
        with contextlib.ExitStack() as scopes:
            for layer in layers:
                scopes.enter_context(self.keras.name_scope(layer))
            return self.keras.Variable(start, dtype=self.dtype, name=name)

    def of_trained(self, for_each_weight: list[Any]) -> list[Any]:
        return [for_each_weight[i] for i in self.trained]

    def scaled(self, gradients: list[Any]) -> list[Any]:
        """Return the trained weights' gradients, times the optimizer's loss scale."""
        scale = self.keras.ops.cast(self.optimizer.scale_loss(1.0), self.dtype)
        return [scale * gradient for gradient in self.of_trained(gradients)]

    def steps(self, weights: np.ndarray, gradients: np.ndarray, holds: bool) -> Any:
        after: list[np.ndarray] = []
        for row in gradients:
            for weight, x in zip(self.weights, self.split(weights)) if holds or not after else ():
                weight.assign(x)
            given = self.scaled(self.split(self.keras.ops.convert_to_tensor(row, self.dtype)))
            self.optimizer.apply(given, self.of_trained(self.weights))
            after.append(np.concatenate([weight.numpy().ravel() for weight in self.weights]))
        return after

    def save(self) -> bytes:
        return pickle.dumps([variable.numpy() for variable in self.optimizer.variables])

    def restore(self, saved: bytes) -> None:
        for variable, value in zip(self.optimizer.variables, pickle.loads(saved)):
            variable.assign(value)


@contextlib.contextmanager
def _lent(model: Any) -> Iterator[Any]:
    """Undo a recipe's freezing of layers, for the other one gets the same model."""
    with contextlib.ExitStack() as undoing:
        # A layer's flag overrides those of its parts, so it is put back first.
        for each in reversed([*model._flatten_layers(), *model.weights]):
            undoing.callback(setattr, each, "trainable", each.trainable)
        yield model


def _is_built(optimizer: Any) -> bool:
    return bool(vars(optimizer).get("built") or vars(optimizer).get("_built"))


def _twin_of(optimizer: Any) -> Any:
    """Copy an unbuilt optimizer. A copy through its config would lose the exclusions from decay."""
    if _is_built(optimizer):
        raise TargetError("the optimizer is already built for other weights; pass a new one")
    nested = _with_inner(optimizer)
    twins = {id(each): object.__new__(type(each)) for each in nested}
    # TensorFlow's default strategy is one of a kind, and refuses to be copied.
    shared = {id(x): x for each in nested for x in vars(each).values() if hasattr(x, "extended")}
    for each in nested:
        vars(twins[id(each)]).update(copy.deepcopy(vars(each), {**twins, **shared}))
    return twins[id(optimizer)]


def _with_inner(optimizer: Any) -> list[Any]:
    inner = [x for x in vars(optimizer).values() if hasattr(x, "apply_gradients")]
    return [optimizer, *(each for wrapped in inner for each in _with_inner(wrapped))]


def _holds(optimizer: Any, schedules: Any) -> bool:
    held = [x for each in _with_inner(optimizer) for x in vars(each).values()]
    return any(isinstance(x, schedules.LearningRateSchedule) for x in held)
