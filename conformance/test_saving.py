"""A run that is saved and resumed is the run that was never stopped."""

from __future__ import annotations

import pathlib
import tempfile

from optconform.conformance.harness import (
    MAIN_MODES,
    TWO_SHAPES,
    Capability,
    Case,
    Path,
    check,
    settings,
)


@check(
    "a resumed run departs from the unbroken one",
    modes=MAIN_MODES,
    settings=settings.plain_and_scheduled,
)
def test_checkpoint_resume(case: Case) -> None:
    """A new optimizer on new variables carries on from a checkpoint."""
    trial = case.inputs.trial(TWO_SHAPES, 16)
    stopped = case.start(trial).advance(8)
    resumed = case.start(stopped.recording)
    with tempfile.TemporaryDirectory() as folder:
        stopped.adapter.save(pathlib.Path(folder))
        resumed.adapter.restore(pathlib.Path(folder), trial.steps[8])
        case.assert_followed(resumed.finish())


@check(
    "get_config loses a setting", needs=[Capability.CONFIG], settings=settings.plain_and_scheduled
)
def test_config_round_trip(case: Case) -> None:
    """An optimizer made from another's config, with no setting at its default, is the same."""
    multipliers = None if "lr_multiplier" in case.port.not_offered else {"layer_0": 0.5}
    trial = case.inputs.trial(lr_multiplier=multipliers)
    case.assert_follows_reference(trial, through=Capability.CONFIG)


@check(
    "set_weights before the first step goes wrong", paths=[Path.DENSE], needs=[Capability.LEGACY]
)
def test_legacy_set_weights(case: Case) -> None:
    """An unused optimizer of a legacy API takes the weights of another, and starts as usual."""
    trial = case.inputs.trial(steps=7)
    training = case.start(trial)
    training.adapter.copy_weights_from(case.start(trial).adapter)
    case.assert_followed(training.finish())
