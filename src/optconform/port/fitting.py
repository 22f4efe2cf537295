"""Fit a rule to an optimizer: its variants, its clipping, and how it stores its numbers.

These facts belong to the profile too. They are found when a case first needs them, and then kept,
because a run on a few cases needs few of them, and a path that crashes must spoil only its own.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from dataclasses import replace
from typing import Any, Iterator, Mapping, Sequence, cast

import numpy as np

from optconform.reference import Rule
from optconform.reference.fields import with_values
from optconform.reference.options import (
    Option,
    options_for,
    with_options,
    without_options,
)
from optconform.reference.precision import FORMATS, TENSOR_FLOAT, Format, Precision

from ..adapters.base import QUANTIZED, Setup, parts_of_device
from ..adapters.capabilities import Capability, Mode
from ..errors import Ending
from ..inputs import TWO_SHAPES, Inputs, cached, is_elementwise, shape_for
from ..numerics.expected import PrecisionOf
from ..numerics.sameness import LEAST_DIFFERENCE, are_identical, share_apart
from ..numerics.variants import Variants, shown_at
from ..spelling import Spelling, is_on, normalized, takes_any_keyword
from ..trial import Path, Recording, Trial, Weight
from .conditions import open_modes
from .offer import Clipping
from .port import Port, Training

# Such a name promises that gradients are clipped, so the nearest kind counts even if it fits badly.
_PROMISES = re.compile(r"maxgrad(ient)?norm|(clipgrad|grad(ient)?clip(ping)?)(norm|val|value)?")
_CLIPPING_LIMIT = 1.25
# For each option that may hide in `**kwargs`, its settings with it on and with it off.
_ON_AND_OFF: list[Mapping[str, Any]] = [
    {"cautious": (True, False)},
    {"sync_period": (4, 10**6), "slow_step_size": (0.375, 0.375)},
]
_UNLISTED: dict[tuple[Any, str], dict[str, Any]] = {}
_LIMITS: dict[tuple[Any, str], bool] = {}


@cached
def variants_for(port: Port) -> Variants:
    """Return the optimizer's rule with its variants. Those that it declares are enforced."""
    singles = [(option,) for option in port.options if len(port.options) > 1]
    return Variants(
        cast(Rule, port.settings),
        functools.partial(probes, port),
        {**port.api.framework.conventions, **port.implementation.variants},
        precision_for(port),
        [variants_for(port.having(options)) for options in [(), *singles] if port.options],
    )


@cached
def precision_for(
    port: Port, allowed: PrecisionOf = Precision.conforming, device: str | None = None
) -> PrecisionOf:
    """Return, by dtype, what is `allowed` plus what the optimizer's storage and device add.

    A case may choose a `device` of its own.
    """
    # An accelerator may round the factors of a float32 matrix product.
    kind = parts_of_device(device or port.hardware.device or "cpu")[0]
    products = {"cpu": None, "tpu": FORMATS["bfloat16"]}.get(kind, TENSOR_FLOAT)

    @functools.lru_cache(maxsize=None)
    def precision(dtype: str) -> Precision:
        has_master_weights, narrow_slots = storage_of(port.having(()), dtype)
        found = replace(allowed(dtype), hides_weight=True) if has_master_weights else allowed(dtype)
        if narrow_slots:
            # A slot that is stored before it is used rounds this step's gradient too.
            narrowest = min(narrow_slots.values(), key=lambda format: format.digits)
            found = replace(found, slots=narrow_slots, gradients=narrowest)
        is_rounded = products and found.elements.digits == FORMATS["float32"].digits
        return replace(found, products=products) if is_rounded else found

    return precision


def inputs_for(
    port: Port, dtype: str = "float32", path: Path = Path.DENSE, seed: str = "probe", **changes: Any
) -> Inputs:
    """Return inputs that suit the way in which the optimizer stores its weights."""
    settings = replace(port.settings, **changes)
    return Inputs(settings, dtype, path, seed, lambda x: storage_of(port.having(()), x)[0])


def probes(port: Port, kind: str) -> Iterator[Recording]:
    """Yield a recording that shows this kind of variant, or "repeats", from each mode."""
    shown_by, at = kind.split()[0], shown_at(variants_for(port).rule, kind)
    form = port.api.changing_rate if callable((at or {}).get("learning_rate")) else None
    if at is None or set(at) & set(port.not_offered) or (form and form not in port.api.has):
        return
    paths = [Path(shown_by)] if shown_by in ("sparse", "repeats") else [Path.DENSE, Path.SPARSE]
    needs = filter(None, [Capability.MISSING_GRADIENTS if kind == "gaps" else None, form])
    has_worked, needed = False, list(needs)
    for dtype, path in itertools.product(["float32", "float64"], paths):
        for mode in () if has_worked else open_modes(port, path, dtype, *needed):
            # An optimizer that raises on a third axis still has its other variants.
            trials = (
                _probe_trial(inputs_for(port, dtype, path, **at), shown_by, axes) for axes in (3, 2)
            )
            for recording in itertools.islice(
                filter(None, (port.try_record(x, Setup(mode, rate=form)) for x in trials)), 1
            ):
                has_worked = True
                yield recording


def _probe_trial(inputs: Inputs, kind: str, most_axes: int) -> Trial:
    if kind in ("sparse", "repeats"):
        return inputs.trial([(8, 2)], 12, row_patterns=["some", "most"])
    if kind == "dense":
        # Tall, wide, square, flat and deep, where the shape can matter.
        more = [] if is_elementwise(inputs.settings) else [(3, 5), (4, 4), (5,), (3, 2, 4)]
        shapes = [(8, 2), *(shape for shape in more if len(shape) <= most_axes)]
        # No two alike, or a port that mixes up such weights would have no variant at all.
        shapes = list(dict.fromkeys(shape_for(inputs.settings, shape) for shape in shapes))
        return inputs.trial(shapes, 12, row_patterns=["all"])
    trial = inputs.trial([(4, 2), (4, 2)], 9, row_patterns=["all"])
    return trial.with_gradients(lambda t, i, g: None if i == 1 and t in (2, 3) else g)


@cached
def storage_of(port: Port, dtype: str) -> tuple[bool, Mapping[str, Format]]:
    """Return whether the optimizer keeps master weights, and the formats of its narrower slots.

    A master copy, or Kahan summation, shows in that it still feels weights that were overwritten.
    So two runs start from very different weights, and both are set to zero before their last step.
    """
    for path in (Path.DENSE, Path.SPARSE):
        small = Inputs(port.settings, dtype, path, "storage").trial(
            steps=4, zeroed_share=0, row_patterns=["all"]
        )
        # So large that most of a step is lost to rounding, which leaves much to remember.
        large = small.starting_at(
            [2.0 ** (min(FORMATS[dtype].digits, 24) - 2) * small.weights[0].start]
        )
        for mode in open_modes(port, path, dtype):
            with contextlib.suppress(Ending):
                (first, expected, narrow), (second, other, _) = (
                    _overwritten(port, x, mode) for x in (small, large)
                )
                is_felt = np.abs(first - second).max() > 4 * np.abs(expected - other).max()
                return bool(is_felt or small.rule.copies), narrow
    return False, {}


def _overwritten(
    port: Port, trial: Trial, mode: Mode
) -> tuple[np.ndarray, np.ndarray, dict[str, Format]]:
    """Return the optimizer's and the rule's last weights, and which of its slots are narrow."""
    (weight,), narrow = trial.weights, {}
    x, state = weight.start, trial.rule.init(weight.start)
    for step, (gradient,) in enumerate(trial.steps, 1):
        x, state = trial.rule.step(x * (step < len(trial.steps)), gradient, state)
    with Training(port, trial, Setup(mode)) as training:
        adapter = training.advance(len(trial.steps) - 1).adapter
        adapter.write([0 * weight.start])
        adapter.step(trial.steps[-1])
        end, stored = adapter.read()[0], adapter.typed_state()
    for name, slot in state.slots.items():
        alike = [
            (np.nan_to_num(np.abs(np.ravel(slot) - y.ravel()).sum()), dtype)
            for y, dtype in stored
            if y.size == np.size(slot) > 1
        ]
        format = FORMATS.get(min(alike)[1]) if alike else None
        # float32 slots for float64 weights are a hazard, and so not to be allowed for.
        if format and format.digits < min(FORMATS[weight.dtype].digits, 24):
            narrow[name] = format
    return end, x, narrow


def with_unlisted_options(port: Port) -> Port:
    """Return the port with each option in its `**kwargs` that changes its steps."""
    constructor = port.builder.constructor
    if not (port.rule_name and constructor and takes_any_keyword(constructor.factory)):
        return port
    # A class is tried as each rule in turn, and the answer is the same for all.
    key, trial = (
        (constructor.factory, repr(constructor.asked)),
        Inputs(port.settings).trial(steps=5),
    )
    plain = key not in _UNLISTED and port.try_record(trial)
    if plain:
        _UNLISTED[key] = dict(itertools.chain(*(_unlisted(port, plain, x) for x in _ON_AND_OFF)))
    if not _UNLISTED.get(key):
        return port
    fitted = Port.of(port.implementation, port.label, port.target, port.hardware, _UNLISTED[key])
    return replace(fitted, is_bare=port.is_bare)


def _unlisted(port: Port, plain: Recording, values: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Return the keywords that switch one option, with values if it is on by default."""

    def runs(*spellings: Sequence[str]) -> list[Recording | None]:
        pairs = [(name, x) for names in spellings for name, x in zip(names, values.values())]
        setups = (Setup(port.api.usual_mode, arguments={n: x[i] for n, x in pairs}) for i in (0, 1))
        return [port.try_record(plain.trial, setup) for setup in setups]

    every = zip(*map(Spelling(port.settings).names_for, values))
    spellings = [names for names in every if names[0] not in port.builder.parameters]
    on, off = runs(*spellings)
    for names in () if on and off and are_identical(on, off) else spellings:
        on, off = runs(names)
        if on and off and not are_identical(on, off):
            # The default may be a period that is longer than these runs.
            longer = Inputs(port.settings).trial(steps=24)
            usual, never = (port.try_record(longer, x) for x in (None, off.source.setup))
            is_usual = usual and never and not are_identical(usual, never)
            return [(n, x[0] if is_usual else None) for n, x in zip(names, values.values())]
    return []


def with_clipping(port: Port) -> Port:
    """Return the port with an argument for clipping, of the kind that its steps show."""
    builder, offer = port.builder, port.offer
    if not (port.rule_name and builder.constructor):
        return port
    named = {name: option for option, name in offer.argument_of.items()}
    standing = [offer.argument_of[x] for x in offer.standing if x.rivalry == "clipping"]
    for name in standing or builder.parameters:
        usual, option = builder.given.get(name, builder.parameters[name].default), named.get(name)
        # Keras itself says what its three names mean.
        is_misnamed = (
            option and option.rivalry == "clipping" and Capability.CONFIG not in port.api.has
        )
        is_free = not option and name not in builder.constructor.match
        is_limit = (usual is None or type(usual) in (int, float)) and (
            is_on(usual) or name not in builder.given
        )
        if is_limit and (is_misnamed or (is_free and _acts_as_a_limit(port, name))):
            found = _clipping_by(port, name, usual)
            if found and found.option is not option:
                fitted = Port.of(
                    port.implementation,
                    port.label,
                    port.target,
                    port.hardware,
                    builder.unlisted,
                    found,
                )
                return replace(fitted, is_bare=port.is_bare)
    return port


def _acts_as_a_limit(port: Port, argument: str) -> bool:
    """Whether an argument changes the steps on large gradients, and not on small ones.

    A class is tried as each rule in turn, and the answer is the same for all.
    """

    def has_effect(exponents: tuple[float, float]) -> bool:
        trial = Inputs(port.settings).trial(TWO_SHAPES, 3, exponents=exponents)
        first, second = (
            port.try_record(trial, Setup(port.api.usual_mode, arguments={argument: x}))
            for x in (_CLIPPING_LIMIT, 2 * _CLIPPING_LIMIT)
        )
        return bool(first and second and not are_identical(first, second))

    key = getattr(port.builder.constructor, "factory", None), argument
    if key not in _LIMITS:
        _LIMITS[key] = has_effect((-1, 4)) and not has_effect((-9, -6))
    return _LIMITS[key]


def _clipping_by(port: Port, argument: str, usual: Any) -> Clipping | None:
    """Find which kind of clipping an argument switches on, if any.

    One that is in use, under a name that promises it, is the nearest kind even if that fits badly.
    """
    trial = Inputs(port.settings).trial(TWO_SHAPES, zeroed_share=0)
    is_used = is_on(usual) and usual > 0
    is_promised = is_used and _PROMISES.fullmatch(normalized(argument))
    # Any of three values may switch it off.
    values = [*((None, 0.0, 1e30) if is_used else [usual]), _CLIPPING_LIMIT]
    *runs, clipped = (
        port.try_record(trial, Setup(port.api.usual_mode, arguments={argument: x})) for x in values
    )
    unclipped = {value: run for value, run in zip(values, runs) if run}
    if not clipped or all(are_identical(clipped, run) for run in unclipped.values()):
        return None

    def misfit(recording: Recording, *kinds: Option) -> float:
        # The kind that its name suggests may be on already.
        off = {x.name: 2.0**60 for x in port.offer.standing if x.rivalry == "clipping"}
        limits = {**off, **{x.name: _CLIPPING_LIMIT for x in kinds}}
        rule = with_values(with_options(trial.rule, kinds), **limits)
        variants = Variants(rule, lambda kind: (), {})
        recording = replace(recording, trial=replace(trial, settings=rule))
        if variants.fits_exactly(recording, "dense"):
            return 0.0
        return variants.sketch(recording).distance if is_promised or not kinds else 1.0

    misfits = {
        x: misfit(clipped, x)
        for x in options_for(without_options(trial.rule))
        if x.rivalry == "clipping"
    }
    nearest = min(misfits, key=misfits.__getitem__, default=None)
    if not nearest or (
        misfits[nearest] and (not is_promised or argument in port.offer.argument_of.values())
    ):
        return None
    off = min(unclipped, key=lambda value: misfit(unclipped[value]))
    return Clipping(argument, nearest, off, float(usual) if is_used else None)


# Beside the first of these, 16 bits tell the others apart, and no code of 8 bits does.
_PATTERN = np.array([128, *(1 + np.arange(7) / 64)]) / 8


def quantized_shape(port: Port, mode: Mode) -> tuple[int, ...] | None:
    """Return the shape of a weight on which the optimizer keeps its state in 8 bits or fewer.

    Libraries quantize from some size on, and only in whole blocks.
    """
    small, large = (shape_for(port.settings, (side, side)) for side in (128, 256))
    if not is_quantized(port.having(()), mode, large):
        return None
    return small if is_quantized(port.having(()), mode, small) else large


@cached
def is_quantized(port: Port, mode: Mode, shape: tuple[int, ...]) -> bool:
    """Whether a step on a weight of this shape leaves state in 8 bits or fewer."""
    # A shorter weight has too few elements to show it, and is taken to be like this one.
    shape = shape if np.prod(shape) >= _PATTERN.size else shape_for(port.settings, (8,))

    def state_after(scale: int) -> tuple[np.ndarray, list[np.ndarray], tuple[str, ...]]:
        weight = Weight("kernel", "float32", np.zeros(shape), np.zeros(shape, bool))
        steps = [[scale * np.resize(_PATTERN, shape)]] * (1 + port.settings.quiet_steps)
        with Training(port, Trial(port.settings, [weight], steps), Setup(mode)) as training:
            end, state = training.finish().latest[0].ravel(), training.adapter.typed_state()
            return end, [np.ravel(x) for x, _ in state], tuple(dtype for _, dtype in state)

    with contextlib.suppress(Ending):
        end, state, dtypes = state_after(1)
        # Bytes need not hold one number each, so only their count tells. A mask holds two values.
        if any(
            dtype == QUANTIZED and 8 * x.size >= end.size and np.ptp(x) > 1
            for x, dtype in zip(state, dtypes)
        ):
            return True
        coarse = [
            i
            for i, x in enumerate(state)
            if x.size == end.size and _has_few_levels(x) and share_apart(x, end) > LEAST_DIFFERENCE
        ]
        # Repeat with gradients 64 times larger, to rule out two look-alikes of quantization: a
        # clamp to a minimum, and a clipped ratio.
        larger = state_after(64)[1] if coarse else []
        return any(
            _has_few_levels(larger[i])
            and (share_apart(state[i], larger[i]) > 0.5 or not (state[i] % 1).any())
            for i in coarse
        )
    return False


def _has_few_levels(slot: np.ndarray) -> bool:
    """Whether a slot follows the pattern of the gradients, but has lost its small differences."""
    largest, *others = first = slot[: _PATTERN.size]
    follows = np.array_equal(slot, np.resize(first, slot.size))
    has_contrast = abs(largest - others[0]) > abs(largest) / 20 and largest != 0
    return bool(follows and has_contrast and len(set(others)) <= 5)
