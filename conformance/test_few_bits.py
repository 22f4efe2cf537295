"""State in 8 bits or fewer, and weights that are rounded at random. Other ports skip these."""

from __future__ import annotations

from typing import Any

from optconform.harness import Basis, Case, Path, Role, check, laws, life, packed, stochastic

DENSE: dict[str, Any] = {"paths": [Path.DENSE], "modes": [Role.USUAL, Role.LIVE]}


@check("with packed state, the update does not follow the rule", basis=Basis.RULE, **DENSE)
def test_packed_formula(case: Case) -> None:
    """Blocks of equal gradients are packed exactly, and so follow the rule."""
    packed.assert_exact_on_level_gradients(case)


@check(
    "with packed state, a repeated or resumed run departs from the unbroken one",
    dtypes=["float32", "bfloat16"],
    basis=Basis.EXACT_LAW,
    **DENSE,
)
def test_packed_resume(case: Case) -> None:
    """With packed state, a run can be repeated and resumed bit for bit."""
    trial = case.inputs.trial([packed.shape(case), (7,)], laws.steps(case), zeroed_share=0)
    laws.assert_repeats(case, trial)
    life.assert_resumes_if_it_runs(case, trial, [1, 5])


@check("with packed state, an element moves that never had a gradient", basis=Basis.LAW, **DENSE)
def test_packed_idle_elements(case: Case) -> None:
    """An element that has never had a gradient takes no step of its own."""
    packed.assert_idle_elements_stay(case)


@check("packed state gives a step far beyond any of the rule's", basis=Basis.RULE, **DENSE)
def test_packed_long_steps(case: Case) -> None:
    """Unlike gradients give no step of 100 times the rule's longest, or it is a hazard."""
    packed.measure_against_the_rule(case)


@check("its random rounding is unfair", dtypes=["bfloat16", "float16"], basis=Basis.LAW, **DENSE)
def test_stochastic_rounding(case: Case) -> None:
    """Each weight lands on a neighbour of the exact value, which is their mean, by its own draw."""
    stochastic.assert_fair(case)


@check("its moments stall in 16 bits", dtypes=["bfloat16"], basis=Basis.LAW, **DENSE)
def test_stalling_moments(case: Case) -> None:
    """A port that rounds at random still takes the right steps after 1,500, or it is a hazard."""
    stochastic.note_stalling_moments(case)
