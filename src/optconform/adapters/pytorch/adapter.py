"""Drive a `torch.optim.Optimizer`."""

from __future__ import annotations

import contextlib
import copy
import itertools
import pickle
import re
from numbers import Real
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from optconform.reference import SparseGradient
from optconform.reference.fields import own_options_of, with_values
from optconform.reference.options import options_in
from optconform.reference.settings import Settings

from ...errors import NO_HARDWARE, Failure, NotOffered
from ...events import Group
from ...hyperparameters import changeable
from ...spelling import Holder, Spelling, signatures
from ...trial import UNLISTED, Gradient, is_missing
from .. import base
from ..calls import calling
from ..capabilities import Capability
from . import devices, stepping, tensors
from .driver import TorchRun, laid_out
from .tensors import to_float64


class TorchAdapter(base.Adapter):
    driver, devices, device_scope = TorchRun, devices, 'torch.device("{0}")'
    _found_keys: GroupKeys | None = None

    def create_variables(self) -> None:
        setup, trial = self.setup, self.trial
        if setup.device is Capability.GPU and not torch.cuda.is_available():
            raise NotOffered("PyTorch sees no GPU", NO_HARDWARE)
        self._device = devices.named(base.device_name(setup))
        self.scopes.enter_context(devices.current(self._device))
        self._dtypes = [getattr(torch, weight.dtype) for weight in trial.weights]
        self._lay_out = setup.layout and laid_out(setup.layout.value)
        self.variables = self._make_parameters()
        # For all of its life, as setting this takes longer than some steps.
        self.scopes.enter_context(stepping.uncompiled())
        self._steps = 0
        # Longer lists and larger weights keep all threads, so that their borders are tried.
        self._is_small = len(trial.weights) <= 8 and sum(x.start.size for x in trial.weights) <= 512

    def _make_parameters(self) -> list[Any]:
        layout, weights = self.setup.layout, self.trial.weights
        with devices.offering(
            self._device, f"hold {'such a layout' if layout else weights[0].dtype}"
        ):
            starts = map(self._tensor, (weight.start for weight in weights), self._dtypes)
            self._views = [self._lay_out(x, "weights") if self._lay_out else x for x in starts]
            if layout:
                tensors.has_intact_surroundings(self._views[0])
            # A weight that no step lists is frozen.
            return [
                torch.nn.Parameter(x, any(step[i] is not UNLISTED for step in self.trial.steps))
                for i, x in enumerate(self._views)
            ]

    def _tensor(self, values: np.ndarray, dtype: Any) -> Any:
        # Quicker than `torch.tensor`. The copy is aligned and resizable, as users' tensors are.
        tensor = torch.from_numpy(np.array(values)).to(self._device, dtype, copy=True)
        return torch.view_as_complex(tensor) if Capability.COMPLEX in self.setup.through else tensor

    def renew(self) -> None:
        setup, rate = self.setup, base.first_learning_rate(self.trial)
        self.optimizer = self._built(self._groups())
        # A class can take an argument through **kwargs, and then drop it.
        for flag in filter(setup.mode.arguments.get, setup.mode.arguments):
            named = next(signatures(type(self.optimizer)))
            if flag not in named and not self.optimizer.param_groups[0].get(flag, True):
                raise NotOffered(flag)
        self.evaluates = all(callable(getattr(self.optimizer, x, None)) for x in ("train", "eval"))
        self.train(True)
        # A constructor may rescale its learning rate, and a scheduler keeps that factor.
        pairs = zip(self.optimizer.param_groups, self._rates(rate)) if setup.rate else ()
        self._scales = [float(x.get("lr") or own) / own if own else 1.0 for x, own in pairs]
        self._scheduler = None
        if setup.rate is Capability.RATE_AS_SCHEDULE:
            schedule, schedulers = self.trial.settings.learning_rate, torch.optim.lr_scheduler
            with calling("`LambdaLR`"):
                self._scheduler = schedulers.LambdaLR(self.optimizer, lambda t: schedule(t) / rate)
        if Capability.COMPILE in setup.through:
            stepping.compile_step(self.optimizer)

    def _built(self, parameters: list[Any]) -> Any:
        native = base.tabulate_schedules(self.trial)
        rate = native["learning_rate"] = base.first_learning_rate(self.trial)
        if self.setup.rate is Capability.RATE_AS_TENSOR:
            place = self._device if self.setup.device else "cpu"
            native["learning_rate"] = torch.tensor(rate, device=place)
        with stepping.default_dtype(self.trial.default_dtype):
            return self.build(parameters, **native, lr_multiplier=None)

    def _groups(self) -> list[Any]:
        if self.setup.groups:
            first, *others = map(self._native_group, self.setup.groups)
            # A function that makes groups of its own takes only a list of weights.
            return [first, *others] if others or len(first) > 1 else list(first["params"])
        if not self.trial.settings.lr_multiplier:
            return list(self.variables)
        # Parameter groups are this API's per-variable rates.
        rates = self._multiplied(base.first_learning_rate(self.trial))
        return [{"params": [x], "lr": rate} for x, rate in zip(self.variables, rates)]

    def _multiplied(self, rate: float) -> list[float]:
        """Return each weight's learning rate, which is `rate` times any multiplier."""
        settings = with_values(self.trial.settings, learning_rate=rate)
        return [settings.for_variable(weight.name).learning_rate for weight in self.trial.weights]

    def _native_group(self, group: Group) -> dict[str, Any]:
        parameters = [self.variables[i] for i in group.variables]
        return {"params": parameters, **self.entries(group.settings)}

    def entries(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        return self._keys.entries(settings) if settings else {}

    def group_settings(self) -> list[dict[str, str]]:
        return [
            {key: repr(value) for key, value in group.items() if key != "params"}
            for group in self.optimizer.param_groups
        ]

    def train(self, is_on: bool) -> None:
        if self.evaluates:
            name = "train" if is_on else "eval"
            with calling(f"`{name}`"):
                getattr(self.optimizer, name)()

    def evaluation_weights(self) -> list[np.ndarray]:
        self.train(False)
        return self.read()

    @property
    def _keys(self) -> GroupKeys:
        if self._found_keys is None:
            shapes = (weight.shape for weight in self.trial.weights[:2])
            sample = self._built(tensors.samples(self._device, *shapes))
            self._found_keys = GroupKeys(sample.param_groups[0], self.trial.settings)
        return self._found_keys

    def settable(self) -> list[str]:
        return self._keys.settable

    def change(self, group: int, name: str, value: Any) -> None:
        self._keys.assign(self.optimizer.param_groups[group], name, value)

    def set_rate(self, rate: float) -> None:
        for group, own, scale in zip(self.optimizer.param_groups, self._rates(rate), self._scales):
            assign(group, "lr", own * scale)

    def _rates(self, rate: float) -> Iterable[float]:
        """Return each group's learning rate. With multipliers, each weight has a group."""
        has_multipliers = bool(self.trial.settings.lr_multiplier)
        return self._multiplied(rate) if has_multipliers else itertools.repeat(rate)

    def add_group(self, group: Group) -> None:
        native = self._native_group(group)
        with calling("`add_param_group`"):
            self.optimizer.add_param_group(native)
        # Where each group notes its own mode, a new one is not training yet.
        self.train(True)

    def write(self, values: Sequence[np.ndarray]) -> None:
        for parameter, dtype, x in zip(self.variables, self._dtypes, values):
            parameter.detach().copy_(self._tensor(x, dtype))

    def read(self) -> list[np.ndarray]:
        if self.setup.layout and not all(map(tensors.has_intact_surroundings, self._views)):
            raise Failure("a step wrote outside the slice that is its weight")
        return [to_float64(parameter) for parameter in self.variables]

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        self._give(gradients)
        through, self._steps = self.setup.through, self._steps + 1
        is_compiled = Capability.COMPILE in through
        compiling = stepping.compiling() if is_compiled else contextlib.nullcontext()
        threads = stepping.on_one_thread() if self._is_small else contextlib.nullcontext()
        with compiling, threads, stepping.default_dtype(self.trial.default_dtype):
            if Capability.CLOSURE in through:
                self.wrong_loss = stepping.with_closure(self.optimizer, self.variables)
            elif Capability.LOSS_SCALE in through:
                stepping.through_scaler(self.optimizer, self.variables, self._steps % 2 == 0)
            else:
                stepping.plainly(self.optimizer, self.variables, self.setup.requirement)
        if self._scheduler:
            with calling("`LambdaLR.step`"):
                self._scheduler.step()
        if self._device.type in devices.RECORDING:
            state = [holder[key] for holder, key in self._entries()]
            with calling("`step`"):
                devices.end_step(self._device, [*self.variables, *state])

    def _give(self, gradients: Sequence[Gradient]) -> None:
        for parameter, dtype, gradient in zip(self.variables, self._dtypes, gradients):
            if isinstance(gradient, SparseGradient):
                indices = self._tensor(gradient.indices[None], torch.int64)
                values = self._tensor(gradient.values, dtype)
                with devices.offering(self._device, "hold sparse gradients"):
                    parameter.grad = torch.sparse_coo_tensor(indices, values, parameter.shape)
            elif is_missing(gradient):
                parameter.grad = None
            else:
                dense = self._tensor(gradient, dtype)
                parameter.grad = self._lay_out(dense, "gradients") if self._lay_out else dense
        self._given = [parameter.grad for parameter in self.variables]

    def overflow(self) -> None:
        # Only one element overflows, and the whole step must be skipped.
        gradients = [np.ones(weight.shape) for weight in self.trial.weights]
        gradients[1].flat[-1] = np.inf
        self._give(gradients)
        stepping.through_scaler(self.optimizer, self.variables, unscale_first=False)

    def overwrite_gradients(self) -> None:
        for given in self._given:
            if given is not None:
                given.zero_()

    def last_gradients(self) -> list[np.ndarray]:
        found = []
        for parameter, given in zip(self.variables, self._given):
            if given is not None:
                # An optimizer may release a gradient, or put an equal one in its place.
                now = parameter.grad
                g = given if now is None or torch.equal(now.to_dense(), given.to_dense()) else now
                found.append(to_float64(g._values() if g.is_sparse else g))
        return found

    @property
    def _state(self) -> Any:
        """The optimizer's `state`. A wrapper may leave that to the optimizer inside it."""
        inner = [x for x in vars(self.optimizer).values() if isinstance(x, torch.optim.Optimizer)]
        return next((x.state for x in (self.optimizer, *inner) if hasattr(x, "state")), {})

    def _entries(self) -> list[tuple[dict[str, Any], str]]:
        """Return the holder and key of each number or tensor: state, groups, then attributes."""
        states = [self._state.get(parameter, {}) for parameter in self.variables]
        others = [state for key, state in self._state.items() if not torch.is_tensor(key)]
        holders = [*states, *others, *self.optimizer.param_groups, vars(self.optimizer)]
        return [
            (holder, key)
            for holder in holders
            if isinstance(holder, dict)
            for key, value in holder.items()
            if isinstance(value, (torch.Tensor, int, float))
            and not getattr(value, "is_sparse", False)
        ]

    def typed_state(self) -> list[tuple[np.ndarray, str]]:
        return [(to_float64(x[key]), tensors.dtype_of(x[key])) for x, key in self._entries()]

    def named_state(self, variable: int) -> dict[str, np.ndarray]:
        own = self._state.get(self.variables[variable])
        return {key: to_float64(own[key]) for holder, key in self._entries() if holder is own}

    def set_state(self, position: int, value: np.ndarray) -> None:
        holder, key = self._entries()[position]
        if torch.is_tensor(holder[key]):
            holder[key].copy_(torch.tensor(value))
        else:
            holder[key] = type(holder[key])(value)

    @calling("`torch.save(state_dict())`")
    def save(self, folder: Path) -> None:
        state = self.optimizer.state_dict()
        if not devices.can_save(self._device):
            state = tree_map_only(torch.Tensor, torch.Tensor.cpu, state)
        torch.save(state, folder / "state")

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        with calling("`load_state_dict`"):
            self.optimizer.load_state_dict(torch.load(folder / "state", weights_only=False))
        if self.setup.keeps_scalars:
            saved = torch.load(folder / "state", weights_only=False).get("state", {})
            # These are the optimizer's own mappings, and no copies.
            tensors.put_back_scalars(self.optimizer.state_dict().get("state", {}), saved)

    def unsafe_to_load(self, folder: Path) -> str | None:
        try:
            torch.load(folder / "state", weights_only=True)
        except pickle.UnpicklingError as error:
            found = re.search(r"GLOBAL (\S+)|<class '(\S+)'>", str(error))
            return f"the file holds {found[found.lastindex or 0] if found else 'an object'}"
        return None

    @calling("`load_state_dict(state_dict())`")
    def load_from(self, other: base.Adapter) -> None:
        self.optimizer.load_state_dict(other.optimizer.state_dict())

    def duplicate(self, pickled: bool) -> None:
        original, held = self.optimizer, (self.optimizer, self.variables)
        if pickled and "<locals>" in type(original).__qualname__:
            raise NotOffered("pickle a class that is defined inside a function", "Python cannot")
        if pickled and not devices.can_save(self._device):
            raise NotOffered(f"pickle a tensor on {self._device.type}", "PyTorch cannot")
        with calling("pickling it" if pickled else "`copy.deepcopy`"):
            copied = pickle.loads(pickle.dumps(held)) if pickled else copy.deepcopy(held)
        # The original goes its own way, which must leave the copy alone.
        self._give([np.full(weight.shape, 5.0) for weight in self.trial.weights])
        stepping.plainly(original, self.variables, self.setup.requirement)
        self.optimizer, self.variables = copied

    def misplaced(self) -> list[str]:
        held = [("a parameter", parameter) for parameter in self.variables]
        held += [(key, holder[key]) for holder, key in self._entries() if np.ndim(holder[key])]
        return [f"{name} is on {t.device}" for name, t in held if t.device != self._device]


class GroupKeys:
    """The keys under which a group holds each hyperparameter.

    They are found in a group that was built from `settings`, by their names and their values.
    """

    def __init__(self, group: Mapping[str, Any], settings: Settings) -> None:
        spelling, self._usual = Spelling(settings, group), group
        self._holders = {
            field: holder
            for field in changeable(settings)
            for holder in spelling.holders(field)
            if isinstance(group[holder.name], (Real, tuple, list, torch.Tensor))
            and holder.read(group[holder.name]).get(field) == getattr(settings, field)
        }
        on, own = [option.name for option in options_in(settings)], own_options_of(settings)
        flags = [name for name in (*on, *own) if isinstance(group.get(name), bool)]
        self.settable = [*self._holders, *(name for name in on if name in flags)]
        # A load into other settings can have switched one of the rule's own options off.
        self._holders.update({name: Holder(name, (name,)) for name in flags})

    def entries(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return what users write into a new group to give it these settings."""
        group: dict[str, Any] = {}
        for name, value in settings.items():
            self.assign(group, name, value)
        return group

    def assign(self, group: dict[str, Any], name: str, value: Any) -> None:
        """Set a group's entry. As under PyTorch's own schedulers, a tensor stays a tensor."""
        holder = self._holders[name]
        held = holder.read(group.get(holder.name, self._usual[holder.name]))
        assign(group, holder.name, holder.write({**held, name: value}))


def assign(group: dict[str, Any], key: str, value: Any) -> None:
    """As the stock schedulers do, this leaves a tensor a tensor."""
    if torch.is_tensor(group.get(key)):
        group[key].fill_(value)
    else:
        group[key] = value
