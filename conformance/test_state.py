"""Whose state is whose: slots, update ops, instances and graphs."""

from __future__ import annotations

from typing import Any

import numpy as np

from optconform.harness import (
    DISTINCT_MODES,
    EVERY_MODE,
    FLOATS,
    MAIN_MODES,
    Basis,
    Capability,
    Case,
    Failure,
    Mismatch,
    NotOffered,
    Path,
    Port,
    Role,
    Rule,
    RunsDiffer,
    all_changed,
    are_equal,
    check,
    failure_of,
    in_each_mode,
    plain_and_scheduled,
    plainest,
    require,
)


@check("slots are shared or not listed", paths=[Path.DENSE], modes=EVERY_MODE)
def test_slots(case: Case) -> None:
    """Variables of one shape have slots of their own, and each slot that has a name is listed."""
    training = case.start(case.inputs.trial([(3, 2), (3, 2), (5,)], 3))
    try:
        case.assert_matches(training.finish())
    except (Mismatch, RunsDiffer) as failure:
        unlike = failure_of(
            lambda: case.assert_follows_reference(case.inputs.trial([(3, 2), (5,)], 3))
        )
        failure.labelled(
            "plain steps on these inputs go wrong"
            if unlike
            else "weights of one shape affect each other",
            failure.remedy,
        )
        raise
    slots = training.adapter.slots(case.port.implementation.slots)
    for name, _, is_listed in slots:
        require(is_listed, f"slot {name} is not among the optimizer's variables")
    require(len({identity for _, identity, _ in slots}) == len(slots), "a slot is shared")


@check(
    "two update ops do not share their state",
    modes=EVERY_MODE,
    needs=[Capability.UPDATE_OPS],
    settings=plain_and_scheduled,
    basis=Basis.LAW,
)
def test_sharing(case: Case) -> None:
    """Two update ops of one optimizer, run in turn, make one run."""
    training = case.start(case.inputs.trial(steps=10))
    for step in range(10):
        training.advance(update_op=step % 2)
    case.assert_matches(training.recording)


@check("two optimizers interfere", modes=MAIN_MODES, basis=Basis.EXACT_LAW)
def test_two_optimizers(case: Case) -> None:
    """Two instances with different settings, on variables of equal names, run in turn."""
    others = all_changed(case.port.settings, case.port.not_offered)
    first = case.start(case.inputs.trial(steps=8))
    second = case.start(case.inputs.trial(steps=8, **others))
    for _ in range(8):
        first.advance()
        second.advance()
    case.assert_matches(first.recording, second.recording)


@check(
    "a new optimizer inherits an old one's state",
    paths=[Path.DENSE],
    modes=DISTINCT_MODES,
    basis=Basis.EXACT_LAW,
)
def test_new_optimizer_on_used_variables(case: Case) -> None:
    """A second instance on the same variables starts from zero."""
    training = case.start(case.inputs.trial(steps=7, zeroed_share=1)).advance(3)
    case.assert_matches(training.renew().finish())


@check(
    "state leaks from one graph to another",
    modes=[Role.DEFERRED],
    needs=[Capability.TWO_SESSIONS],
    settings=plain_and_scheduled,
    basis=Basis.LAW,
)
def test_two_sessions(case: Case) -> None:
    """One optimizer serves two graphs: each starts afresh, and lists only its own state."""
    first = case.start(case.inputs.trial(steps=10)).advance(3)
    trial = case.inputs.trial(steps=7)
    second = case.start(trial, optimizer=first.adapter.optimizer)
    for step in range(7):
        second.advance()
        first.advance(update_op=step % 2)
    for training in (first, second):
        case.assert_matches(training.recording)
        foreign = training.adapter.foreign_state()
        require(not foreign, f"it lists {', '.join(foreign)} from the other graph")


@check("minimize goes wrong", modes=EVERY_MODE, needs=[Capability.MINIMIZE], basis=Basis.LAW)
def test_minimize_with_a_callable_loss(case: Case) -> None:
    """`minimize` takes a function as the loss, and applies its gradients."""
    case.assert_follows_reference(case.inputs.trial(steps=7), through={Capability.MINIMIZE})


def _if_it_averages(port: Port) -> list[dict[str, Any]]:
    averages = getattr(type(port.settings), "evaluated", Rule.evaluated) is not Rule.evaluated
    return [x for dtype in FLOATS for x in in_each_mode(port, dtype=dtype) if averages]


@check(
    "the weights for evaluation are wrong",
    paths=[Path.DENSE],
    combinations=_if_it_averages,
    basis=Basis.RULE,
    depends_on=["dense_updates"],
    quick=plainest,
)
def test_evaluation_weights(case: Case) -> None:
    """Where a rule evaluates with an average of its weights, the optimizer gives that average."""
    training = case.assert_follows_reference(case.inputs.trial([(24,)], 12, zeroed_share=0))
    adapter, (trained,) = training.adapter, training.recording.latest
    wanted, is_slot = zip(*case.rule.for_evaluation(training.recording))
    if Capability.FINALIZE in case.port.api.has:
        training.do("finalize")
    found = adapter.evaluation_weights()
    # An optimizer that does not swap the average in may hold it in its state.
    is_swapped = adapter.evaluates or not are_equal(found[0], trained)
    if not (is_swapped or adapter.state()):
        raise NotOffered("weights for evaluation, or state in which to look for them")
    found = found if is_swapped else [x for x in adapter.state() if x.shape == trained.shape]
    gaps = [(np.abs(x - each.value), each.bound) for x in found for each in wanted]
    if not any(np.all(gap <= bound) for gap, bound in gaps):
        least = min((gap.max() for gap, _ in gaps), default=np.inf)
        failure = Failure(f"after 12 steps they are up to {least:.3g} from the rule's")
        if not (is_swapped or any(is_slot)):
            remedy = "swap the average in with `eval()`, or in Keras's `finalize_variable_values`"
            failure.labelled("it never gives the weights that are meant for evaluation", remedy)
        raise failure
