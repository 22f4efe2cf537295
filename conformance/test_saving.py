"""A run that is saved and resumed is the run that was never stopped."""

from __future__ import annotations

from optconform.harness import (
    DISTINCT_MODES,
    MAIN_MODES,
    STEP,
    Action,
    Basis,
    Capability,
    Case,
    Event,
    Layout,
    Path,
    Role,
    check,
    laws,
    life,
    settings,
)


def _first_steps(case: Case) -> int:
    return max(7, laws.steps(case, 2))


@check(
    "a resumed run departs from the unbroken one",
    modes=MAIN_MODES,
    settings=settings.plain_and_scheduled,
    basis=Basis.EXACT_LAW,
)
def test_checkpoint_resume(case: Case) -> None:
    """A new optimizer on new variables carries on from a checkpoint."""
    life.assert_survives(case, *[STEP] * _first_steps(case), Event(Action.LOAD), *[STEP] * 4)


@check(
    "a resumed run loses precision that the unbroken one has",
    paths=[Path.DENSE],
    dtypes=["float16", "bfloat16", "float64"],
    basis=Basis.EXACT_LAW,
)
def test_resume_in_other_dtypes(case: Case) -> None:
    """A load keeps the state as it was, even where that is wider than the weights."""
    case.builds_on("checkpoint_resume")
    first = _first_steps(case)
    life.assert_resumes(case, case.inputs.trial(steps=case.enough(first + 4)), [first])
    # The squares of these gradients vanish in float16, where many a plain run goes wrong.
    usual = {**case.port.defaults, "learning_rate": 0.5} if case.port.rule_name else {}
    small = case.inputs.trial(steps=first + 5, exponents=(-12, -9), **usual)
    life.assert_resumes_if_it_runs(case, small, [first + 1])


@check(
    "slots that were saved in another layout go wrong",
    paths=[Path.DENSE],
    modes=DISTINCT_MODES,
    needs=[Capability.LAYOUTS],
    loaded_as=[Layout.TRANSPOSED, Layout.CHANNELS_LAST, None],
    basis=Basis.LAW,
)
def test_resume_in_another_layout(case: Case, loaded_as: Layout | None) -> None:
    """State that was saved beside weights of one memory layout serves weights of another."""
    case.builds_on("checkpoint_resume")
    case.foundations.append("layouts")
    trial = case.inputs.trial([(4, 4), (2, 3, 2, 2)], 10)
    saved_as = None if loaded_as else Layout.TRANSPOSED
    life.assert_resumes(case, trial, [7], saved_as, loaded_as)


@check(
    "its checkpoint needs an unsafe loader",
    paths=[Path.DENSE],
    needs=[Capability.SAFE_LOAD],
    hazard="keep only tensors, numbers, text and plain containers in the state and the groups",
    basis=Basis.LAW,
)
def test_safe_load(case: Case) -> None:
    """A checkpoint loads with `weights_only=True`, which runs no code from the file."""
    with laws.may_refuse():
        training = case.start(case.inputs.trial(steps=_first_steps(case)))
        training.finish()
    refused = laws.unsafe_to_load(case, training)
    case.require(not refused, str(refused))


@check(
    "a loaded optimizer shares its state with the one that gave it",
    paths=[Path.DENSE],
    needs=[Capability.LIVE_STATE],
    hazard="copy the state in `load_state_dict`, or pass it through `copy.deepcopy` first",
    basis=Basis.RULE,
)
def test_loaded_state_is_a_copy(case: Case) -> None:
    """An optimizer goes on unharmed when another loads its state, with no file, and then steps."""
    giver = case.start(case.inputs.trial(steps=10)).advance(7)
    taker = case.start(case.inputs.trial(steps=1))
    taker.adapter.load_from(giver.adapter)
    taker.advance()
    case.assert_followed(giver.finish())


@check(
    "get_config loses a setting",
    needs=[Capability.CONFIG],
    settings=settings.to_be_saved,
    basis=Basis.EXACT_LAW,
)
def test_config_round_trip(case: Case) -> None:
    """An optimizer made from another's config, with no setting at its default, is the same."""
    multipliers = None if "lr_multiplier" in case.port.not_offered else {"layer_0": 0.5}
    trial = case.inputs.trial(lr_multiplier=multipliers)
    case.assert_follows_reference(trial, through={Capability.CONFIG})


@check(
    "set_weights before the first step goes wrong",
    paths=[Path.DENSE],
    modes=[Role.UNTRACED],
    needs=[Capability.LEGACY],
)
def test_legacy_set_weights(case: Case) -> None:
    """An unused optimizer of a legacy API takes the weights of another, and starts as usual."""
    trial = case.inputs.trial(steps=7)
    training = case.start(trial)
    training.adapter.copy_weights_from(case.start(trial).adapter)
    case.assert_followed(training.finish())
