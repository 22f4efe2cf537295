"""Whose state is whose: slots, update ops, instances and graphs."""

from __future__ import annotations

import collections

from optconform.conformance.harness import settings
from optconform.conformance.harness.case import Case
from optconform.conformance.harness.matrix import DISTINCT_MODES, EVERY_MODE, MAIN_MODES, check
from optconform.conformance.harness.settings import Setting
from optconform.conformance.harness.trial import Recording


@check("slots are shared, misshapen or not listed", paths=["dense"], modes=EVERY_MODE)
def test_slots(case: Case) -> None:
    """Each variable has slots of its own, in its shape, and the optimizer lists them."""
    twin, single = (3, 2), (5,)
    run = case.start(case.inputs.trial([twin, twin, single], 1)).advance().run
    shapes = collections.Counter(array.shape for array in run.state() if array.size > 1)
    per_variable = max(shapes[single], bool(case.port.rule.slots))
    case.require(
        shapes == +collections.Counter({twin: 2 * per_variable, single: per_variable}),
        f"for variables of shapes {twin}, {twin} and {single} it lists {dict(shapes)}",
    )
    named = run.slots(case.port.implementation.slots) or []
    slots = [(slot, shape) for own, shape in zip(named, [twin, twin, single]) for slot in own]
    for slot, shape in slots:
        case.require(slot.shape in (shape, ()), f"slot {slot.name} of a {shape} is a {slot.shape}")
        case.require(slot.listed, f"slot {slot.name} is not among the optimizer's variables")
    case.require(len({slot.identity for slot, _ in slots}) == len(slots), "a slot is shared")


@check(
    "two update ops do not share their state",
    modes=["eager", "function", "session", "ref"],
    setting=settings.plain_and_scheduled,
)
def test_sharing(case: Case, setting: Setting) -> None:
    """Two update ops of one optimizer, run in turn, make one run."""
    playback = case.start(case.inputs.trial(steps=10, **setting.keywords))
    for step in range(10):
        playback.advance(update_op=step % 2)
    case.assert_followed(playback.recording)


@check("two optimizers interfere", modes=MAIN_MODES)
def test_two_optimizers(case: Case) -> None:
    """Two instances with different settings, on variables of equal names, run in turn."""
    others = settings.all_changed(case.port.rule, case.port.not_offered)
    first = case.start(case.inputs.trial(steps=8))
    second = case.start(case.inputs.trial(steps=8, **others))
    for _ in range(8):
        first.advance()
        second.advance()
    case.assert_followed(first.recording)
    case.assert_followed(second.recording)


@check("a new optimizer inherits an old one's state", paths=["dense"], modes=DISTINCT_MODES)
def test_new_optimizer_on_used_variables(case: Case) -> None:
    """A second instance on the same variables starts from zero."""
    playback = case.start(case.inputs.trial(steps=7, zeroed_share=1)).advance(3)
    playback.run.renew()
    playback.recording = Recording(playback.recording.trial)
    case.assert_followed(playback.finish())


@check(
    "state leaks from one graph to another",
    modes=["session", "ref"],
    needs=["two_sessions"],
    setting=settings.plain_and_scheduled,
)
def test_two_sessions(case: Case, setting: Setting) -> None:
    """One optimizer serves two graphs: each starts afresh, and lists only its own state."""
    first = case.start(case.inputs.trial(steps=10, **setting.keywords)).advance(3)
    trial = case.inputs.trial(steps=7, **setting.keywords)
    second = case.start(trial, remake=lambda _: first.run.optimizer)
    for step in range(7):
        second.advance()
        first.advance(update_op=step % 2)
    for playback in (first, second):
        case.assert_followed(playback.recording)
        foreign = playback.run.foreign_state()
        case.require(not foreign, f"it lists {', '.join(foreign)} from the other graph")


@check("minimize goes wrong", modes=["eager", "function", "session"], needs=["minimize"])
def test_minimize_with_a_callable_loss(case: Case) -> None:
    """`minimize` takes a function as the loss, and applies its gradients."""
    case.assert_follows_reference(case.inputs.trial(steps=7), through="minimize")
