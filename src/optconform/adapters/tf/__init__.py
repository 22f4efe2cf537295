"""TensorFlow, with its four generations of optimizer API."""

from __future__ import annotations

import importlib
import re
import sys
from dataclasses import replace
from typing import Any

from ...errors import TargetError
from ...events import Action
from ..api import Api, Framework
from ..capabilities import Capability, Mode, Role


def _borrowed() -> Any:
    if sys.modules["tensorflow"].distribute.has_strategy():
        raise TargetError(
            "no optimizer can be judged within a strategy's scope; call optconform outside it"
        )
    return importlib.import_module("tensorflow.python.eager.context").eager_mode()


def _seed(seed: int, device: str | None) -> None:
    sys.modules["tensorflow"].compat.v1.set_random_seed(seed)
    if hasattr(getattr(sys.modules.get("keras"), "utils", None), "set_random_seed"):
        sys.modules["keras"].utils.set_random_seed(seed)


def _unwrap(message: str) -> str:
    # A session adds a second stack after the message. Traced names differ between processes.
    message = message.partition("\nOriginal stack trace for")[0]
    message = re.sub(r"__inference_\w+(\[.*?\])?|__autograph_generated_file\w+", "…", message)
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    # Autograph and the graph executor put a stack first, and the message after it.
    if lines and re.match(r"in (user|converted) code|Graph execution error", lines[0]):
        stated = [line for line in lines if re.match(r"\w+(Error|Exception): ", line)]
        return (stated or [line for line in lines if not line.startswith(("[[", "File "))])[-1]
    return message


TENSORFLOW = Framework(
    "TensorFlow",
    "tensorflow",
    alias="tf",
    conventions={"output_axis": 1},
    prepare=lambda: importlib.import_module(".modes", __name__).prepare(),
    borrowed=_borrowed,
    seed=_seed,
    seed_lasts=True,
    graph_scope=lambda: importlib.import_module("tensorflow").Graph().as_default(),
    internals=r"[/\\](tensorflow\w*[/\\]python|keras[/\\]src|tf_keras)\b|__autograph_generated",
    unwrap=_unwrap,
)

_WRAPPERS = frozenset({Capability.MIRRORED, Capability.LOSS_SCALE})
EAGER = Mode(
    "eager",
    frozenset({Role.USUAL, Role.ORDINARY, Role.DISTINCT, Role.UNTRACED, Role.LIVE}),
    aliases=("resource",),
)
FUNCTION = Mode("function", frozenset({Role.ORDINARY, Role.TRACED}), aliases=("resource", "graph"))
SESSION = Mode(
    "session",
    frozenset({Role.ORDINARY, Role.DEFERRED, Role.FASTEST}),
    spelling=("session", "resource"),
    aliases=("graph",),
    lacks=_WRAPPERS,
    # Keras assigns in a `cond` for these, which a session prunes.
    breaks=frozenset({"gradient_accumulation_steps", "ema_overwrite_frequency"}),
)
REF = Mode(
    "ref",
    frozenset({Role.ORDINARY, Role.DEFERRED}),
    spelling=("session", "ref"),
    aliases=("graph",),
    needs=(Capability.REF_VARIABLES,),
    lacks=_WRAPPERS | {Capability.MINIMIZE, Capability.GRAPH_OPS},
)
XLA = Mode("xla", frozenset({Role.XLA}), aliases=("resource",))
# A session in which XLA takes over whatever it can, unknown to the optimizer.
CLUSTERED = Mode(
    "clustered", frozenset({Role.XLA}), spelling=("xla", "clustered"), aliases=("resource", "graph")
)
_MODES = (EAGER, FUNCTION, SESSION, REF, XLA)

_SHARED = _WRAPPERS | {
    Capability.DENSE,
    Capability.SPARSE,
    Capability.INT64_INDICES,
    Capability.BAD_INDICES,
    Capability.MISSING_GRADIENTS,
    Capability.MUTABLE_GRADIENTS,
    Capability.RATE_AS_SCHEDULE,
    Capability.MULTIPLIERS,
    Capability.ITERATIONS,
    Capability.UPDATE_OPS,
    Capability.GRAPH_OPS,
    Capability.GPU,
    Capability.SECOND_CPU,
}
# What the two APIs from before Keras 2.11 have in common.
_OLDER = {
    Capability.RATE_AS_TENSOR,
    Capability.RATE_AS_VARIABLE,
    Capability.RATE_AS_CALLABLE,
    Capability.MINIMIZE,
    Capability.GRAPH_ORDER,
}
_KERAS = _SHARED | {Capability.RATE_ASSIGNED, Capability.CONFIG}
_ACTIONS = (Action.PARTIAL_STEP, Action.SAVE, Action.LOAD, Action.ADD_VARIABLE)
_KERAS_ACTIONS = (*_ACTIONS, Action.LOAD_THROUGH_CONFIG, Action.SET)
_STOCK_HAZARDS = ("float16_range", "bfloat16_settings", "float64_accuracy", "bad_indices")
_NOT_KERAS = {
    Capability.REF_VARIABLES: "Keras optimizers do not take ref variables",
    Capability.TWO_SESSIONS: "a Keras optimizer belongs to one graph",
}

APIS = (
    Api(
        "v1",
        TENSORFLOW,
        ".tf.v1:V1Adapter",
        r"tensorflow.*\.training\.optimizer\.Optimizer",
        ("tensorflow",),
        # Only here do ref variables have methods of their own.
        (EAGER, FUNCTION, SESSION, replace(REF, roles=REF.roles | {Role.DISTINCT}), XLA, CLUSTERED),
        has=_SHARED
        | _OLDER
        | {Capability.REF_VARIABLES, Capability.TWO_SESSIONS, Capability.UNKNOWN_SHAPES},
        unpromised=frozenset({Capability.RATE_AS_CALLABLE, Capability.RATE_AS_SCHEDULE}),
        actions=_ACTIONS,
        stock_hazards=_STOCK_HAZARDS,
    ),
    Api(
        "OptimizerV2",
        TENSORFLOW,
        ".tf.keras2:LegacyAdapter",
        r".*\.OptimizerV2",
        ("tensorflow", "keras", "tf_keras"),
        _MODES,
        has=_KERAS | _OLDER | {Capability.LEGACY},
        cannot=_NOT_KERAS,
        unpromised=frozenset({Capability.LEGACY}),
        actions=_KERAS_ACTIONS,
        stock_hazards=_STOCK_HAZARDS,
        counts_skipped_steps=True,
    ),
    Api(
        "Keras 2.11+",
        TENSORFLOW,
        ".tf.keras2:Keras2Adapter",
        r".*keras\..*\._BaseOptimizer",
        ("tensorflow", "keras", "tf_keras"),
        _MODES,
        has=_KERAS | {Capability.RATE_AS_TENSOR, Capability.MINIMIZE, Capability.FINALIZE},
        cannot={
            **_NOT_KERAS,
            Capability.RATE_AS_VARIABLE: "Keras 2.11+ copies a learning rate's variable",
            Capability.RATE_AS_CALLABLE: "Keras 2.11+ calls a callable learning rate only once",
        },
        actions=(*_KERAS_ACTIONS, Action.ROLL_BACK),
        stock_hazards=_STOCK_HAZARDS,
        counts_skipped_steps=True,
        trainer=".tf.trainer:Keras2Trainer",
    ),
    Api(
        "Keras 3",
        TENSORFLOW,
        ".tf.keras3:Keras3Adapter",
        r"keras\..*\.BaseOptimizer",
        ("tensorflow", "keras"),
        _MODES,
        has=_KERAS
        | {
            Capability.RATE_AS_CALLABLE,
            Capability.FINALIZE,
            Capability.WEIGHTS_FILE,
            Capability.MODEL_FILE,
        },
        cannot={
            **_NOT_KERAS,
            Capability.RATE_AS_TENSOR: "Keras 3 takes no tensor as the learning rate",
            Capability.RATE_AS_VARIABLE: "Keras 3 takes no tensor as the learning rate",
        },
        actions=(*_KERAS_ACTIONS, Action.ROLL_BACK),
        stock_hazards=_STOCK_HAZARDS,
        trainer=".tf.trainer:Keras3Trainer",
    ),
)
