"""Counting steps, early and late."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from optconform.conformance.harness import clocks, settings
from optconform.conformance.harness.case import Case
from optconform.conformance.harness.matrix import EVERY_MODE, FASTEST_MODE, MAIN_MODES, check


@check("a long run drifts from the rule", modes=FASTEST_MODE)
def test_long_run(case: Case) -> None:
    """At the usual settings, each of 1,100 dense or 300 sparse steps follows the rule."""
    steps = 1100 if case.path == "dense" else 300
    trial = case.inputs.trial([(4, 2)], steps, **settings.defaults(case.port.rule))
    case.assert_follows_reference(trial)


@check("the step count stalls or wraps", paths=["dense"], modes=FASTEST_MODE)
def test_thousands_of_steps(case: Case) -> None:
    """The count goes on past 2,048, where float16 stops counting."""
    trial = case.inputs.trial([(8,)], 8, **settings.defaults(case.port.rule))
    playback = case.start(replace(trial, idle_steps=2200))
    clocks.idle(playback, 2200)
    case.assert_followed(playback.finish())


@check("late steps go wrong")
def test_late_steps(case: Case) -> None:
    """With its counters set forward to step 70,000, the port follows the rule."""
    # Only the usual, long memories still tell step 70,000 from step 5,000.
    trial = case.inputs.trial(steps=6, **settings.defaults(case.port.rule))
    playback = case.start(replace(trial, idle_steps=70_000))
    clocks.fast_forward(playback)
    case.assert_followed(playback.finish())


@check("counters do not advance once a step", modes=MAIN_MODES, paths=["dense"])
def test_counters_advance_once_a_step(case: Case) -> None:
    """The step count or the beta powers advance alike for one variable and for three."""

    def readings(variables: int) -> set[float]:
        watched = clocks.watch_clocks(case.start(case.inputs.trial([(2,)] * variables, 1)))
        return {float(x) for values in watched.values() for x in np.ravel(values[-1])}

    one, three = sorted(readings(1)), sorted(readings(3))
    case.require(one == three, f"after 3 steps they read {one} for one variable, {three} for three")


@check("the public step count is wrong", modes=EVERY_MODE, paths=["dense"], needs=["iterations"])
def test_iterations(case: Case) -> None:
    """`iterations`, or the `global_step` that was passed, counts the steps."""
    playback = case.assert_follows_reference(case.inputs.trial(steps=3), through="iterations")
    counted = playback.run.iterations()
    case.require(counted == 3, f"it reads {counted} after 3 steps")


@check("equal runs give different results", modes=["session", "ref"])
def test_repeated_runs(case: Case) -> None:
    """Where ops run in parallel, runs of many steps on several variables all follow the rule."""
    trial = case.inputs.trial([(4,)] * 2, 40)
    for _ in range(2):
        case.assert_follows_reference(trial)


@check("the update has a race", modes=["session"], needs=["graph_order"])
def test_reads_and_writes_are_ordered(case: Case) -> None:
    """The graph fixes whether each variable is read before or after it is written."""
    racing = case.start(case.inputs.trial(steps=1)).advance().run.unordered_reads()
    case.require(not racing, f"nothing orders the reads and writes of {', '.join(racing)}")
