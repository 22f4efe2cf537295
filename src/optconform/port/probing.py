"""Find out, by a few plain runs, how an optimizer must be run and what it refuses."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import replace
from typing import Any, Iterator, Sequence

import numpy as np

from optconform.reference.fields import with_values

from ..adapters.base import Setup
from ..adapters.calls import CONSTRUCTING, calling
from ..adapters.capabilities import Capability, Mode
from ..errors import CannotRun, Ending, Failure, NotOffered, PortError
from ..events import Group
from ..hyperparameters import changeable, representable_in
from ..inputs import TWO_SHAPES, Inputs, cached
from ..numerics.sameness import are_identical
from ..trial import Path, Trial, with_numbers
from .builder import ADVICE, advice_on
from .conditions import Conditions, open_modes
from .port import Port, Profile, Training

# By their number of axes.
_SHAPES = [(), (7,), (8, 4), (4, 3, 5), (6, 4, 3, 3), (2, 3, 2, 2, 3), (2, 2, 3, 2, 2, 2)]
_LONGEST_WAIT = 256


def probed(port: Port) -> Port:
    """Return the port with its profile. Raises `CannotRun` unless it takes a plain step."""
    port, mode, shapes = first_step(port)

    def start(shapes: Sequence[Any], steps: int, seed: int = 0, **options: Any) -> Training:
        trial = Inputs(port.settings, _dtype_for(port), port.profile.path, "habits").trial(
            shapes, steps
        )
        return Training(port, replace(trial, seed=seed), Setup(mode, **options))

    def error_on(shapes: Sequence[Any], **options: Any) -> Ending | None:
        try:
            with start(shapes, 1, **options) as training:
                training.advance()
        except Ending as error:
            return error
        return None

    refuses = dict(port.profile.refuses)
    halves = [Group(tuple(range(k, 2 * len(shapes), 2))) for k in (0, 1)]
    error = Capability.GROUPS in port.api.has and error_on(
        [x for x in shapes for _ in halves], groups=halves
    )
    # The API promises groups, so only a constructor can refuse them.
    if isinstance(error, NotOffered) or (
        isinstance(error, PortError) and error.doing == CONSTRUCTING
    ):
        refuses.update(
            dict.fromkeys([Capability.GROUPS, Capability.MULTIPLIERS], f"groups ({error})")
        )
    if "global_step" in port.builder.given:
        refuses[Capability.TWO_SESSIONS] = "a second graph, since it holds the first's global step"
    forms = [need for need in Capability if need.name.startswith("RATE_")]
    if "learning_rate" in port.not_offered:
        refuses.update(dict.fromkeys([*forms, Capability.MULTIPLIERS], "learning_rate"))
    elif "learning_rate" not in changeable(port.settings):
        refuses.update(dict.fromkeys(forms, "a learning rate that is read after the first step"))
    port = replace(
        port, profile=replace(port.profile, refuses=refuses, fails_on_groups=bool(error))
    )
    if port.rule_name:
        return port

    limits: dict[str, Any] = {
        "refused_ranks": tuple(
            len(x)
            for x in _SHAPES
            if x not in shapes and isinstance(error_on([*shapes, x]), (PortError, NotOffered))
        )
    }
    # The checks report whatever it raises after its first step.
    with contextlib.suppress(PortError), start(shapes, _LONGEST_WAIT) as training:
        moving = (t for t in range(_LONGEST_WAIT) if training.advance().recording.has_moved)
        limits["quiet_steps"] = next(moving, _LONGEST_WAIT)
    if limits.get("quiet_steps") == _LONGEST_WAIT:
        raise _cannot_run(
            port, f"no weight moves to a finite value in {_LONGEST_WAIT} steps. {ADVICE}."
        )
    # Some keep a matrix with a row for each element of a weight, or for each of its rows.
    for name, limit, shape, rows in [
        ("largest", 256, (24, 24), 24 * 24),
        ("longest_side", 600, (300, 2), 300),
    ]:
        with contextlib.suppress(PortError), start([shape, *shapes], 1) as training:
            if sum(x.size for x in training.advance().adapter.state()) >= rows**2:
                limits[name] = limit
    with contextlib.suppress(PortError), start(shapes, 4) as first, start(
        shapes, 4, seed=1
    ) as second:
        is_random = not are_identical(first.finish(), second.finish())
        port = replace(port, profile=replace(port.profile, is_random=is_random))
    kind = type(port.settings)
    return replace(port, settings=type(kind.__name__, (kind,), limits)(**vars(port.settings)))


def _dtype_for(port: Port) -> str:
    """Return float32, or the first other dtype if its user has declined that one."""
    dtypes = ("float32", "bfloat16", "float16", "float64")
    return next((x for x in dtypes if open_modes(port, Path.DENSE, x)), dtypes[0])


def first_step(port: Port) -> tuple[Port, Mode, Sequence[tuple[int, ...]]]:
    """Find a way in which the optimizer takes a step, unless its user declines them all.

    Returns the port with what it needs for that, and a mode and shapes that it takes.
    """
    # A rule says which weights it is for, and that it needs nothing but their gradients.
    paths, requirements = (
        ([Path.DENSE, Path.SPARSE], ()) if port.rule_name else ([Path.DENSE], port.api.requirements)
    )
    lists = [[(8, 4)]] if port.rule_name else [TWO_SHAPES, *([_SHAPES[rank]] for rank in (2, 1, 4))]
    errors: list[Ending] = []
    for path in paths:
        for mode, requirement, shapes in itertools.product(
            open_modes(port, path, _dtype_for(port)), [None, *requirements], lists
        ):
            may_refuse = path is Path.SPARSE and Capability.DENSE in port.api.unpromised
            refuses = {Capability.DENSE: str(errors[0])} if may_refuse and errors else {}
            tried = replace(port, profile=Profile(requirement, path, refuses))
            try:
                tried.record(
                    Inputs(port.settings, _dtype_for(port), path).trial(shapes, 1), Setup(mode)
                )
                return tried, mode, shapes
            except Ending as error:
                errors.append(error)
    if not errors:
        return port, port.api.usual_mode, lists[0]
    if isinstance(errors[0], PortError):
        advice = advice_on(errors[0], port.hardware.device)
        raise _cannot_run(port, f"its first step raises {errors[0].in_full(advice)}")
    raise _cannot_run(port, f"{errors[0]}. {ADVICE}.")


@cached
def takes_dtype(port: Port, dtype: str, path: Path | None = None) -> bool:
    """Whether the optimizer takes a step in this dtype in any mode, by default a plain one."""
    changes = {} if port.rule_name else representable_in(dtype, port.settings, port.not_offered)
    trial = Inputs(port.settings, dtype, path or port.profile.path).trial(steps=1, **changes)
    modes = open_modes(port, path or port.profile.path, dtype)
    return any(port.try_record(trial, Setup(mode)) for mode in modes)


def _cannot_run(port: Port, why: str) -> CannotRun:
    return CannotRun(f"{port.label} cannot be run: {why}", why)


def refusal(conditions: Conditions, training: Training, may_refuse_inputs: bool) -> Ending | None:
    """Find out whether a training that raised was refusing an optional feature.

    It was if a new optimizer raises at once with only the optional features of that training, on
    ordinary weights. Its constructor may refuse any option or value. Its first step may refuse what
    the API does not promise, and the dtype and the settings too if it `may_refuse_inputs`. The type
    and the words of the error do not count. A refusal that has already changed something is a
    hazard.
    """
    port, trial, setup = training.port, training.trial, training.setup
    asked = {need for need in conditions.needs if need in port.api.unpromised} - {Capability.DENSE}
    groups = [] if port.profile.fails_on_groups else training.groups
    # Groups and changing learning rates are promised, so an optimizer must take those as given.
    settings = (
        with_values(trial.settings, lr_multiplier=None)
        if port.profile.fails_on_groups
        else trial.settings
    )
    changed = {name for name, x in vars(settings).items() if x != getattr(port.settings, name)}
    if callable(settings.learning_rate):
        changed.discard("learning_rate")
    has_own_values = changed or port.options or any(x.settings for x in groups)
    may_refuse_dtype = may_refuse_inputs and conditions.dtype != "float32"
    features = {
        setup.mode.name: port.is_fast_path(setup.mode),
        conditions.dtype: may_refuse_dtype or conditions.dtype in port.api.unpromised_dtypes,
        ", ".join(sorted(changed)) or "these settings": may_refuse_inputs and has_own_values,
    }
    optional = [*sorted(map(str, asked)), *filter(features.get, features)]
    if not (optional or has_own_values):
        return None
    setup = replace(
        setup,
        groups=groups,
        rate=setup.rate if setup.rate in asked else None,
        through=setup.through & asked,
        optimizer=None,
    )
    # Layouts, complex views and groups mean something only for the trial's own weights.
    keeps_weights = setup.layout or setup.through or len(groups) > 1 or settings.lr_multiplier
    shapes, names = zip(*((w.shape, w.name) for w in trial.weights)) if keeps_weights else ((), ())
    if not keeps_weights:
        setup = replace(
            setup, groups=[replace(group, variables=(0,)) for group in groups if group.settings]
        )
    plain = Inputs(settings, conditions.dtype, conditions.path, "refusal").trial(
        shapes, 1, names=names
    )
    try:
        with Training(port, plain, setup) as probe:
            ending = _refusal_by_first_step(probe, optional) if optional else None
            # A fast path that breaks off halfway through an ordinary step has refused nothing.
            is_crash = optional == [setup.mode.name] and isinstance(ending, Failure)
            return None if is_crash else ending
    except PortError as raised:
        return NotOffered(str(raised))


def _refusal_by_first_step(training: Training, features: Sequence[str]) -> Ending | None:
    adapter, weights = training.adapter, training.trial.zeroed(training.recording.latest)
    known = [*weights, *adapter.state()]
    try:
        training.advance()
    except PortError as raised:
        # What it has refused may be past reading, as a graph is with an op that has no kernel.
        with calling(raised.doing):
            has_moved, state = (
                not all(map(np.array_equal, weights, adapter.read())),
                adapter.state(),
            )
        # It may create its state before it refuses: constants, or copies of the weights.
        new = [
            x
            for x in state
            if len(np.unique(x)) > 1 and not any(np.array_equal(x, y) for y in known)
        ]
        if not (has_moved or new):
            return NotOffered(f"{features[0]} ({raised})" if len(features) == 1 else str(raised))
        headline = f"a refused step has already changed {'a weight' if has_moved else 'the slots'}"
        return raised.labelled(
            headline, "look at every gradient before any weight or slot is written"
        )
    return None


def random_noise(port: Port, trial: Trial) -> Iterator[list[np.ndarray]]:
    """Yield samples of how far chance alone moves each weight's steps, on the plain path.

    Random numbers may fall to other elements in another layout, mode or optimizer. Other seeds show
    the global generators. A generator of its own shows in that equal elements part, and is then
    measured between two copies of each weight.
    """
    trial, every = replace(trial.summed(), changes=(), late_starts={}), range(len(trial.weights))
    plain = port.record(trial)
    # A draw may decide only a rare step, which one other seed need not show.
    for seed in range(1, 5):
        other = port.record(replace(trial, seed=trial.seed + seed))
        yield [other.moves(i) - plain.moves(i) for i in every]
    uniform = trial.with_gradients(lambda _, __, g: with_numbers(g, np.ones_like))
    ends = port.record(uniform.starting_at([np.ones(w.shape) for w in trial.weights])).latest
    if any(len(np.unique(end[~weight.zeroed])) > 1 for end, weight in zip(ends, trial.weights)):
        copies = [replace(weight, name=f"{weight.name}_copy") for weight in trial.weights]
        both = port.record(
            replace(trial, weights=[*trial.weights, *copies], steps=[[*x, *x] for x in trial.steps])
        )
        yield [both.moves(i + len(copies)) - both.moves(i) for i in every]
