"""PyTorch. `Implementation.build` returns a function of the parameters."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any, Iterator

from ...events import Action
from ..api import Api, Framework
from ..capabilities import Capability, Mode, Requirement, Role


@contextlib.contextmanager
def _borrowed() -> Iterator[None]:
    torch, stepping = sys.modules["torch"], importlib.import_module(".stepping", __name__)
    cards = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(cards), torch.inference_mode(
        False
    ), contextlib.ExitStack() as scopes:
        for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
            scopes.enter_context(torch.autocast(device, enabled=False))
        if torch.empty(0).device.type != "cpu":
            scopes.enter_context(torch.device("cpu"))
        with torch.enable_grad(), stepping.default_dtype("float32"), _full_precision_products(
            torch
        ):
            yield


@contextlib.contextmanager
def _full_precision_products(torch: Any) -> Iterator[None]:
    """Switch off TF32 and bfloat16 in float32 matrix products, then restore the caller's choice.

    Since 2.9 each backend has an `fp32_precision` beside the older, global setting. PyTorch raises
    on reading the older one while the two disagree, so the backends are set first.
    """
    has_both = hasattr(torch.backends, "fp32_precision")
    with contextlib.ExitStack() as undo:
        for backend in (torch.backends.cuda, torch.backends.mkldnn) if has_both else ():
            # A backend that is set to "none" reads as the value that it inherits.
            chosen, backend.matmul.fp32_precision = backend.matmul.fp32_precision, "none"
            if chosen == backend.matmul.fp32_precision:
                chosen = "none"
            undo.callback(setattr, backend.matmul, "fp32_precision", chosen)
            backend.matmul.fp32_precision = "ieee"
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        yield


def _seed(seed: int, device: str | None) -> None:
    # Seeding every device takes longer than a step.
    torch = sys.modules["torch"]
    (torch if device else torch.default_generator).manual_seed(seed)


_EACH = frozenset({Role.ORDINARY, Role.DISTINCT, Role.OWN_KERNELS, Role.UNTRACED, Role.LIVE})
LOOP = Mode(
    "loop", _EACH | {Role.USUAL, Role.FASTEST}, arguments={"foreach": False, "fused": False}
)
FOREACH = Mode("foreach", _EACH, arguments={"foreach": True, "fused": False})
FUSED = Mode("fused", _EACH, arguments={"foreach": False, "fused": True})

_UNPROMISED = frozenset(
    {
        Capability.DENSE,
        Capability.SPARSE,
        Capability.RATE_AS_TENSOR,
        Capability.LAYOUTS,
        Capability.COMPLEX,
    }
)

API = Api(
    "PyTorch",
    Framework(
        "PyTorch",
        "torch",
        conventions={"output_axis": 0},
        borrowed=_borrowed,
        complete=lambda *x, **named: importlib.import_module(".tensors", __name__).built(
            *x, **named
        ),
        seed=_seed,
        internals=r"[/\\]torch[/\\](_dynamo|_compile|utils|optim[/\\]optimizer)\b",
    ),
    ".pytorch.adapter:TorchAdapter",
    r"torch\.optim\.optimizer\.Optimizer",
    ("torch",),
    (LOOP, FOREACH, FUSED),
    has=_UNPROMISED
    | {
        Capability.INT64_INDICES,
        Capability.MISSING_GRADIENTS,
        Capability.MUTABLE_GRADIENTS,
        Capability.REUSED_GRADIENTS,
        Capability.MUTABLE_ROWS,
        Capability.RATE_ASSIGNED,
        Capability.RATE_AS_SCHEDULE,
        Capability.MULTIPLIERS,
        Capability.GROUPS,
        Capability.GPU,
        Capability.BATCHES,
        Capability.DEFAULT_DTYPE,
        Capability.CLOSURE,
        Capability.COMPILE,
        Capability.LOSS_SCALE,
        Capability.LIVE_STATE,
        Capability.SAFE_LOAD,
        Capability.EVALUATION,
    },
    unpromised=_UNPROMISED,
    requirements=(Requirement.LOSS, Requirement.GRAPH, Requirement.SPARSE),
    actions=(
        Action.PARTIAL_STEP,
        Action.SAVE,
        Action.LOAD,
        Action.LOAD_INTO_OTHER,
        Action.ROLL_BACK,
        Action.COPY,
        Action.PICKLE,
        Action.SET,
        Action.ADD_GROUP,
        Action.OVERFLOW,
    ),
    stock_hazards=("float16_range", "loaded_state_is_a_copy"),
    trainer=".pytorch.trainer:TorchTrainer",
    oldest={"torch": ("2.1", "2.7")},
    team=".pytorch.shards:TorchTeam",
    on_ranks=frozenset(
        {Capability.SHARDS, Capability.REPLICAS, Capability.SHARDED_MODEL, Capability.PROCESSES}
    ),
)
