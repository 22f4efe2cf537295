"""Counting steps, early and late."""

from __future__ import annotations

from optconform.harness import (
    EVERY_MODE,
    MAIN_MODES,
    Basis,
    Capability,
    Case,
    Path,
    Role,
    check,
    clocks,
    settings,
)


@check("a long run drifts from the rule", modes=[Role.FASTEST])
def test_long_run(case: Case) -> None:
    """At the usual settings, each of 1,100 dense or 300 sparse steps follows the rule."""
    steps = 1100 if case.path is Path.DENSE else 300
    trial = case.inputs.trial([(4, 2)], steps, zeroed_share=0, **case.port.defaults)
    case.assert_follows_reference(trial)


@check("the step count stalls or wraps", paths=[Path.DENSE], modes=[Role.FASTEST], basis=Basis.RULE)
def test_thousands_of_steps(case: Case) -> None:
    """The count goes on past 2,048, where float16 stops counting."""
    trial = case.inputs.trial([(8,)], 8, **case.port.defaults)
    case.assert_followed(clocks.after_idling(case, trial, 2200).finish())


@check(
    "a long memory goes wrong",
    paths=[Path.DENSE],
    modes=[Role.FASTEST],
    settings=settings.longest_in_a_warm_up,
    basis=Basis.RULE,
)
def test_long_warm_up(case: Case) -> None:
    """A rule that warms up by itself also does so at a decay rate of 0.9999, which shows late."""
    case.builds_on("thousands_of_steps")
    case.assert_followed(clocks.after_idling(case, case.inputs.trial([(8,)], 8), 2200).finish())


@check("late steps go wrong", basis=Basis.RULE)
def test_late_steps(case: Case) -> None:
    """With its counters set forward to step 70,000, the port follows the rule."""
    # Only the usual, long memories still tell step 70,000 from step 5,000.
    trial = case.inputs.trial(steps=6, **case.port.defaults)
    case.assert_followed(clocks.after_fast_forward(case, trial, 70_000).finish())


@check(
    "counters do not advance once a step", modes=MAIN_MODES, paths=[Path.DENSE], basis=Basis.RULE
)
def test_counters_advance_once_a_step(case: Case) -> None:
    """The step count or the beta powers advance alike for one variable and for three."""
    one, three = (clocks.readings(case, case.inputs.trial([(2,)] * n, 1)) for n in (1, 3))
    case.require(one == three, f"after 3 steps they read {one} for one variable, {three} for three")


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
    case.require(counted == 3, f"it reads {counted} after 3 steps")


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
    case.require(not racing, f"nothing orders the reads and writes of {', '.join(racing)}")
