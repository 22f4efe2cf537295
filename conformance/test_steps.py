"""Counting steps, early and late."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from optconform.harness import (
    EVERY_MODE,
    LONGEST_MEMORY,
    MAIN_MODES,
    Basis,
    Capability,
    Case,
    Path,
    Role,
    Training,
    Trial,
    check,
    long_memories,
    needs,
    require,
    rests,
    zeros_like,
)

# Enough to tell a count from a power.
WATCHED_STEPS = 3


def _idling(case: Case, trial: Trial, steps: int) -> tuple[Training, dict[int, list[np.ndarray]]]:
    """Start a trial after so many steps with zero weights and zero gradients.

    Also returns the last values of each counter or power, by its position in the state.
    """
    trial = replace(
        trial.starting_at([0 * weight.start for weight in trial.weights]),
        idle_steps=steps + bool(trial.skipped_steps),
    )
    training, zeros, states = case.start(trial), list(map(zeros_like, trial.steps[0])), []
    for step in range(steps):
        training.do("step", zeros)
        states += [training.adapter.state()] if step >= steps - WATCHED_STEPS else []
    # Where the rule's own slots move while it idles, only a single number can be a clock.
    slots_rest = rests(case.rule.rule_for(trial))
    # An optimizer may note a ratio of norms, which is NaN while it idles.
    moving = {
        i: x
        for i, x in enumerate(zip(*states))
        if not (np.array_equal(x[0], x[-1]) or np.isnan(x[-1]).any())
    }
    return training, {i: list(x) for i, x in moving.items() if slots_rest or x[0].size == 1}


def fast_forwarded(case: Case, trial: Trial, skipped: int) -> Training:
    """Start a trial with the counters and powers set forward by so many steps."""
    training, clocks = _idling(case, replace(trial, skipped_steps=skipped), WATCHED_STEPS)
    needs(clocks, "a step count that can be set forward")
    for position, (first, second, third) in clocks.items():
        is_count = np.all(second - first == third - second)
        needs(
            is_count or np.all((third > 0) & (third < second) & (second < first)),
            "a step count that can be set forward",
        )
        late = third + skipped * (third - second) if is_count else 0 * third
        training.adapter.set_state(position, late)
        held = training.adapter.state()[position]
        require(
            np.array_equal(held, late),
            f"the step count cannot hold {late.max():g}: it reads {held.max():g}",
        )
    # Some keep a number that each step works out from the count, for the next one to use.
    training.do("step", list(map(zeros_like, trial.steps[0])))
    return training


@check("a long run drifts from the rule", modes=[Role.FASTEST], depends_on=["default_settings"])
def test_long_run(case: Case) -> None:
    """At the usual settings, each of 1,100 dense or 300 sparse steps follows the rule."""
    steps = 1100 if case.path is Path.DENSE else 300
    trial = case.inputs.trial([(4, 2)], steps, zeroed_share=0, **case.port.defaults)
    case.assert_follows_reference(trial)


@check(
    "the step count stalls or wraps",
    paths=[Path.DENSE],
    modes=[Role.FASTEST],
    basis=Basis.RULE,
    depends_on=["long_run"],
)
def test_thousands_of_steps(case: Case) -> None:
    """The count goes on past 2,048, where float16 stops counting."""
    trial = case.inputs.trial([(8,)], 8, **case.port.defaults)
    case.assert_matches(_idling(case, trial, 2200)[0].finish())


@check(
    "a long memory goes wrong",
    paths=[Path.DENSE],
    modes=[Role.FASTEST],
    # The early steps of such a rule have too loose a bound at that setting.
    settings=lambda rule: long_memories(rule, LONGEST_MEMORY) if rule.quiet_steps else [],
    basis=Basis.RULE,
    depends_on=["thousands_of_steps"],
)
def test_long_warm_up(case: Case) -> None:
    """A rule that warms up by itself also does so at a decay rate of 0.9999, which shows late."""
    case.assert_matches(_idling(case, case.inputs.trial([(8,)], 8), 2200)[0].finish())


@check("late steps go wrong", basis=Basis.RULE, depends_on=["long_run", "thousands_of_steps"])
def test_late_steps(case: Case) -> None:
    """With its counters set forward by 70,000 steps, the optimizer follows the rule."""
    # Only the usual, long memories still tell step 70,000 from step 5,000.
    trial = case.inputs.trial(steps=6, **case.port.defaults)
    case.assert_matches(fast_forwarded(case, trial, 70_000).finish())


@check(
    "counters do not advance once a step", modes=MAIN_MODES, paths=[Path.DENSE], basis=Basis.RULE
)
def test_counters_advance_once_a_step(case: Case) -> None:
    """The step count or the beta powers advance alike for one variable and for three."""
    clocks = (_idling(case, case.inputs.trial([(2,)] * n, 1), WATCHED_STEPS)[1] for n in (1, 3))
    one, three = (
        sorted({float(x) for values in each.values() for x in np.ravel(values[-1])})
        for each in clocks
    )
    needs(one and three, "a step count that can be read")
    require(one == three, f"after 3 steps they read {one} for one variable, {three} for three")


@check(
    "the public step count is wrong",
    modes=EVERY_MODE,
    paths=[Path.DENSE],
    needs=[Capability.ITERATIONS],
    basis=Basis.LAW,
)
def test_iterations(case: Case) -> None:
    """`iterations`, or the `global_step` that was passed, counts the steps."""
    training = case.assert_follows_reference(
        case.inputs.trial(steps=3), through={Capability.ITERATIONS}
    )
    counted = training.adapter.iterations()
    require(counted == 3, f"it reads {counted} after 3 steps")


@check("equal runs give different results", paths=[Path.DENSE], modes=[Role.DEFERRED])
def test_repeated_runs(case: Case) -> None:
    """Where ops run in parallel, runs of many steps on several variables all follow the rule."""
    trial = case.inputs.trial([(4,)] * 2, 40)
    for _ in range(2):
        case.assert_follows_reference(trial)


@check(
    "the update has a race",
    modes=[Role.DEFERRED],
    needs=[Capability.GRAPH_ORDER],
    in_full=True,
    basis=Basis.LAW,
)
def test_reads_and_writes_are_ordered(case: Case) -> None:
    """The graph orders each variable's reads and writes, the gradient's read of its weight too."""
    training = case.start(case.inputs.trial(steps=1), through={Capability.GRAPH_ORDER})
    racing = training.advance().adapter.unordered_reads()
    require(not racing, f"nothing orders the reads and writes of {', '.join(racing)}")
