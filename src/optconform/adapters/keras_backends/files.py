"""Save and load an optimizer as Keras 3's users do: with the model that it was compiled into."""

from __future__ import annotations

from pathlib import Path
from typing import AbstractSet, Any, Sequence

import keras

from ..calls import calling
from ..capabilities import Capability

FILES = frozenset({Capability.WEIGHTS_FILE, Capability.MODEL_FILE})


class _Model(keras.Model):
    """A model that has nothing but these variables, or new ones of these shapes."""

    def __init__(self, variables: Sequence[Any]) -> None:
        super().__init__()
        self.held, self.built = list(variables), True

    def get_config(self) -> dict[str, Any]:
        return {"shapes": [list(x.shape) for x in self.held]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> _Model:
        return cls([keras.Variable("zeros", shape) for shape in config["shapes"]])


def _compiled(optimizer: Any, variables: Sequence[Any]) -> _Model:
    model = _Model(variables)
    with calling("`model.compile`"):
        model.compile(optimizer)
    return model


def save(optimizer: Any, variables: Sequence[Any], folder: Path, way: AbstractSet[Any]) -> None:
    model = _compiled(optimizer, variables)
    with calling("saving the model"):
        if Capability.WEIGHTS_FILE in way:
            model.save_weights(folder / "model.weights.h5")
        else:
            model.save(folder / "model.keras")


def load(optimizer: Any, variables: Sequence[Any], folder: Path, way: AbstractSet[Any]) -> Any:
    """Return the optimizer and the variables to go on with. `load_model` makes new ones."""
    model, known = _compiled(optimizer, variables), {"_Model": _Model}
    if Capability.CUSTOM_OBJECTS in way:
        known[keras.saving.get_registered_name(type(optimizer))] = type(optimizer)
    with calling("loading the model"):
        if Capability.WEIGHTS_FILE in way:
            model.load_weights(folder / "model.weights.h5")
        else:
            model = keras.models.load_model(folder / "model.keras", known)
        return model.optimizer, list(model.held)
