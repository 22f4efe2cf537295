"""The PyTorch part of a stand-alone script."""

from __future__ import annotations

from typing import Any, Collection, Sequence

from .. import base
from ..capabilities import Capability, Habit, Layout
from . import tensors

_SCRIPT = """\
def train(steps{more}):
    params = [torch.nn.Parameter(torch.tensor(x, dtype=torch.{dtype})) for x in steps[0][0]]
    optimizer = {optimizer}
    for weights, gradients in steps:
        for p, x, g in zip(params, weights, gradients):
            with torch.no_grad():
                p.copy_(torch.tensor(x, dtype=p.dtype))
            if isinstance(g, tuple):
                p.grad = torch.sparse_coo_tensor([g[0]], g[1], p.shape, dtype=p.dtype)
            else:
                p.grad = None if g is None else torch.tensor(g, dtype=p.dtype)
        optimizer.step()
    return [p.detach().cpu().double().numpy() for p in params]
"""


def train(optimizer: str, dtype: str) -> str:
    more = ", **options" * ("**options" in optimizer)
    return _SCRIPT.format(optimizer=optimizer, dtype=dtype, more=more)


_RUN = {
    "start": """\
def __init__(self, make, weights, dtype, groups=None, lay=None, lay_gradient=None, way=None):
    self.make, self.dtype, self.groups = make, getattr(torch, dtype), groups
    self.lay_gradient, self.way = lay_gradient, way
    self.params = [torch.nn.Parameter(self.tensor(x, lay)) for x in weights]
    self.renew()

def tensor(self, x, lay=None):
    tensor = torch.tensor(np.asarray(x), dtype=self.dtype)
    return lay(tensor) if lay else tensor

def group(self, indices, settings):
    return {"params": [self.params[i] for i in indices], **settings}

def seed(self, seed):
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)

def renew(self):
    self.seed(0)
    groups = self.groups and [self.group(*group) for group in self.groups]
    self.optimizer = self.make(groups or self.params)
    if hasattr(self.optimizer, "train"):
        self.optimizer.train()

def read(self):
    return [p.detach().cpu().double().numpy().copy() for p in self.params]
""",
    "step": """\
def step(self, seed, gradients):
    self.seed(seed + 1)
    for p, g in zip(self.params, gradients):
        if isinstance(g, tuple):
            p.grad = torch.sparse_coo_tensor([g[0]], self.tensor(g[1]), p.shape)
        else:
            p.grad = None if g is None else self.tensor(g, self.lay_gradient)
    self.way(self.optimizer, self.params) if self.way else self.optimizer.step()
""",
    "save": """\
def save(self):
    file = io.BytesIO()
    torch.save(self.optimizer.state_dict(), file)
    return file.getvalue()
""",
    "restore": """\
def restore(self, weights, state):
    for p, x in zip(self.params, weights):
        p.data.copy_(self.tensor(x))
    self.optimizer.load_state_dict(torch.load(io.BytesIO(state), weights_only=False))
""",
    "duplicate": """\
def duplicate(self, pickled):
    held = self.optimizer, self.params
    copied = pickle.loads(pickle.dumps(held)) if pickled else copy.deepcopy(held)
    # The original goes its own way.
    self.step(0, [np.full(shape, 5.0) for shape in SHAPES])
    self.optimizer, self.params = copied
""",
    "change": """\
def change(self, group, settings):
    self.optimizer.param_groups[group].update(settings)
""",
    "set_rate": """\
def set_rate(self, rate):
    for group in self.optimizer.param_groups:
        group["lr"] = rate
""",
    "add_group": """\
def add_group(self, indices, settings):
    self.optimizer.add_param_group(self.group(indices, settings))
    if hasattr(self.optimizer, "train"):
        self.optimizer.train()
""",
    "train": """\
def train(self, is_on):
    self.optimizer.train() if is_on else self.optimizer.eval()
""",
    "overflow": """\
def overflow(self):
    scaler = torch.amp.GradScaler(self.params[0].device.type)
    for p in self.params:
        p.grad = scaler.scale(torch.full_like(p, float("inf")))
    scaler.step(self.optimizer)
""",
    "overwrite_gradients": """\
def overwrite_gradients(self):
    self.optimizer.zero_grad(set_to_none=False)
""",
}
_IMPORTS = {"save": ["import io"], "duplicate": ["import copy", "import pickle"]}
_BOWL = """\
def {name}(optimizer, params):
    terms = [(p, p.detach().clone(), p.grad) for p in params if p.grad is not None]

    def closure(*_, **__):
        loss = sum((p - start + g).square().sum() / 2 for p, start, g in terms)
        if {condition}:
            optimizer.zero_grad()
            loss.backward({graph})
        return loss

    {step}
"""
# By the name of a function that takes a step in that way.
_WAYS = {
    name: _BOWL.format(name=name, condition=condition, graph=graph, step=step)
    for name, condition, graph, step in [
        ("from_closure", "terms", "", "optimizer.zero_grad()\n    optimizer.step(closure)"),
        ("with_closure", "loss.requires_grad", "", "optimizer.step(closure)"),
        ("with_graph", "terms", "create_graph=True", "closure()\n    optimizer.step()"),
    ]
}
_WAYS["compiled"] = """\
def compiled(optimizer, params):
    torch.compile(optimizer.step, backend="aot_eager")()
"""
_WAYS["as_sparse"] = """\
def as_sparse(optimizer, params):
    for p in params:
        if p.grad is not None and not p.grad.is_sparse:
            p.grad = torch.sparse_coo_tensor([range(len(p))], p.grad, p.shape)
    optimizer.step()
"""
_HABITS = {Habit.LOSS: "with_closure", Habit.GRAPH: "with_graph", Habit.SPARSE: "as_sparse"}
_SLICED = "lambda x: torch.stack([x, x], -1)[..., 0]"
_LAYOUTS = {
    Layout.TRANSPOSED: "lambda x: x.transpose(0, -1).contiguous().transpose(0, -1)",
    Layout.CHANNELS_LAST: "lambda x: x.to(memory_format=torch.channels_last) if x.ndim == 4 else x",
    Layout.SLICED_WEIGHTS: _SLICED,
    Layout.SLICED_GRADIENTS: _SLICED,
    Layout.OFFSET: "lambda x: torch.cat([x.new_zeros(3), x.flatten()])[3:].view(x.shape)",
}


def runs(methods: Collection[str], setups: Sequence[base.Setup]) -> tuple[list[str], str]:
    imports = [line for name, lines in _IMPORTS.items() if name in methods for line in lines]
    parts = [source for name, source in _WAYS.items() if name in map(_way_of, setups)]
    source = "\n\n".join([*parts, base.class_of("TorchRun", _RUN, methods)])
    return [*imports, "import torch"], source


def run_call(setup: base.Setup, groups: Sequence[Any]) -> tuple[str, list[str]] | None:
    through = setup.through & {Capability.CLOSURE, Capability.COMPILE, Capability.MUTABLE_GRADIENTS}
    if not base.is_plain(setup, layout=setup.layout, habit=setup.habit, through=through):
        return None
    layouts = tensors.layouts_for(setup.layout)
    options = dict(zip(("lay", "lay_gradient"), (x and _LAYOUTS[x] for x in layouts)))
    if groups:
        options["groups"] = repr(list(groups))
    options["way"] = _way_of(setup)
    return "TorchRun", [f"{name}={value}" for name, value in options.items() if value]


def _way_of(setup: base.Setup) -> str | None:
    if Capability.CLOSURE in setup.through:
        return "from_closure"
    if Capability.COMPILE in setup.through:
        return "compiled"
    return setup.habit and _HABITS[setup.habit]
