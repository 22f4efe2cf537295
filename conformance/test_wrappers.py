"""The optimizer inside its framework's own wrappers, and its compiler."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from optconform.harness import (
    DISTINCT_MODES,
    EVERY_MODE,
    TWO_SHAPES,
    Basis,
    Capability,
    Case,
    Failure,
    InverseTimeDecay,
    Path,
    Requirement,
    Role,
    check,
    needs,
    run_with,
)


@check(
    "replicas are not combined",
    paths=[Path.DENSE, Path.REPEATS],
    modes=EVERY_MODE,
    needs=[Capability.MIRRORED],
)
def test_mirrored_strategy(case: Case) -> None:
    """Two replicas with different gradients make one step with their sum."""
    # The framework itself can crash when it gathers a replica's gradient that has no rows.
    trial = case.inputs.trial(steps=7, row_patterns=["most", "some"])
    case.assert_follows_reference(trial, through={Capability.MIRRORED})


@check(
    "a schedule goes wrong among replicas",
    paths=[Path.DENSE],
    modes=[Role.TRACED],
    needs=[Capability.MIRRORED, Capability.RATE_AS_SCHEDULE],
    depends_on=["mirrored_strategy"],
)
def test_mirrored_schedule(case: Case) -> None:
    """Two replicas follow a learning rate that is given as a schedule."""
    trial = case.inputs.trial(steps=case.few_steps, learning_rate=InverseTimeDecay(0.5, 0.25))
    case.assert_follows_reference(
        trial, through={Capability.MIRRORED}, rate=Capability.RATE_AS_SCHEDULE
    )


@check("loss scaling goes wrong", modes=EVERY_MODE, needs=[Capability.LOSS_SCALE], basis=Basis.RULE)
def test_loss_scaling(case: Case) -> None:
    """A step that is skipped for an infinite gradient moves neither weights nor slots."""
    trial = case.inputs.trial([(6, 2)], 10)
    overflow = case.inputs.whole(np.full(trial.weights[0].shape, np.inf))
    # On every other step the user unscales first, where the API allows that.
    overflows = (3, 6)
    recording = case.start(
        trial.with_gradients(lambda t, _, g: overflow if t in overflows else g),
        through={Capability.LOSS_SCALE},
    ).finish()
    skipped = trial.with_gradients(lambda t, _, g: None if t in overflows else g)
    counts = ["per_variable", "global"] if case.port.api.counts_skipped_steps else ["per_variable"]
    replace(case.rule, choices=[{"step_count": x} for x in counts]).assert_matches(
        replace(recording, trial=skipped)
    )


@check(
    "the update goes wrong under XLA",
    paths=[Path.DENSE, Path.REPEATS],
    modes=[Role.XLA],
    hazard_if_raises="use only ops that XLA compiles when the update is traced for it",
)
def test_xla(case: Case) -> None:
    """The compiled update follows the rule. Not compiling is a hazard."""
    # One number of rows. Each new shape is compiled again, and leaks some of the 65,530 memory
    # mappings that Linux allows a process.
    case.assert_follows_reference(case.inputs.trial([(8, 4)], 12, row_patterns=["some"]))


@check(
    "a step with a closure goes wrong",
    paths=[Path.DENSE],
    modes=DISTINCT_MODES,
    needs=[Capability.CLOSURE],
    basis=Basis.LAW,
)
def test_closure(case: Case) -> None:
    """A step calls its closure first, with autograd on. Not returning the loss is a hazard."""
    needs(not case.port.profile.requirement, "a plain step on dense gradients")
    training = case.start(case.inputs.trial(TWO_SHAPES, 8), through={Capability.CLOSURE})
    # Its twin has a closure too, for it may use the loss, and has the gradients beforehand.
    case.assert_matches(training.finish(), baseline=run_with(requirement=Requirement.LOSS))
    if training.adapter.wrong_loss:
        remedy = "return what the closure returned, for training loops log it"
        raise Failure(f"it returned {training.adapter.wrong_loss}").labelled(
            "a step does not return the loss", remedy
        )


@check(
    "the compiled step goes wrong",
    paths=[Path.DENSE],
    needs=[Capability.COMPILE],
    hazard_if_raises="keep the step count in a tensor, and branch on no tensor's value",
    basis=Basis.LAW,
)
def test_compiled_step(case: Case) -> None:
    """A step that the framework has compiled follows the rule. Not compiling is a hazard."""
    trial = case.inputs.trial(steps=case.steps(7))
    case.assert_follows_reference(trial, through={Capability.COMPILE})
