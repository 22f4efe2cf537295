"""The suite catches every faulty port, names no wrong cause, and rejects no correct port."""

import functools
import random

import pytest

from optconform import Implementation, reference
from optconform.errors import NO_HARDWARE, Inconclusive
from optconform.harness import Case, Mismatch
from optconform.implementations.fused import v1
from optconform.port.fitting import variants_for
from optconform.results import Outcome
from optconform.runner.plan import plans_of
from tests.ports import arrays, catalogue
from tests.ports.catalogue import new_port
from tests.verdicts import judged, port_of

ARITHMETIC = [
    "dense_updates",
    "free_running_weights",
    "default_settings",
    "extreme_gradients",
    "cancelling_gradients",
    "bfloat16",
    "sparse_updates",
    "repeated_indices",
    "each_hyperparameter",
    "missing_gradients",
]
# These take long, and no correct port is written for them. The whole runs below have them.
SLOW = ["compiled_step", "long_run", "thousands_of_steps", "list_positions", "large_variables"]


def each(entries):
    return pytest.mark.parametrize("entry", list(entries), ids=lambda entry: entry.name)


@functools.lru_cache(maxsize=None)
def first(cls, outcome):
    """The first case of the port's own check with that outcome."""
    seen = []
    for _, result in catalogue.results(cls.entry.port(), [cls.entry.check]):
        if result.outcome is outcome:
            return result.problem
        seen.append(result)
    if seen and all(x.skip and x.skip.label.endswith((NO_HARDWARE, "cannot")) for x in seen):
        pytest.skip(seen[0].reason)
    endings = [result.reason or result.problem or result.outcome for result in seen]
    pytest.fail(f"no case of {cls.entry.check} is {outcome}: {endings}")


@each([entry for entry in catalogue.faulty() if entry not in catalogue.wrong_formulas()])
def test_a_faulty_port_fails_its_check(entry):
    problem = first(entry.cls, Outcome.FAILED)
    # A typo in the port would be caught too, and prove nothing.
    raises_by_design = entry.name in RAISING
    assert (problem.traceback is not None) == raises_by_design, problem
    told = problem.causes if problem.deviation else [problem.detail, *problem.causes]
    assert entry.cause in f"{problem.headline} {told}"


RAISING = {
    "AssumesEveryRow",
    "CountKeptFromTheFirstGraph",
    "EmptyStateLoadsAsAPlainDict",
    "Int32Only",
    "MinimizeNeedsATensor",
    "NeedsARank",
    "RateNotCast",
    "ScheduleNotEvaluated",
    "SetWeightsNeedsAStep",
    "StateThatDoesNotKnowItsShards",
}


@each(catalogue.hazardous())
def test_a_hazard_is_reported_with_a_remedy(entry):
    assert first(entry.cls, Outcome.HAZARD).remedy


def test_the_catalogue_covers_every_check():
    assert len(catalogue.faulty()) >= 60
    assert len(catalogue.correct()) >= 10
    named = {entry.check for entry in catalogue.faulty() + catalogue.hazardous()}
    assert named == set(catalogue.CHECKS)


def test_each_wrong_formula_fails_and_most_causes_are_named_and_none_wrongly():
    entries = catalogue.wrong_formulas()
    assert not any(first(entry.cls, Outcome.FAILED).traceback for entry in entries)
    named = {entry.name: first(entry.cls, Outcome.FAILED).causes for entry in entries}
    wrong = [
        (e.name, named[e.name]) for e in entries if any(e.cause not in c for c in named[e.name])
    ]
    assert not wrong
    assert sum(map(bool, named.values())) >= 0.8 * len(entries)


def passed_by(entry, results):
    """The checks that passed. None may fail, or be skipped for a reason that is the suite's own."""
    assert not [x for x in results if x.outcome in (Outcome.FAILED, Outcome.ERROR)]
    ran = {x.check for x in results if not x.skip}
    unjudged = {x.check for x in results if isinstance(x.skip, Inconclusive)} - ran
    assert unjudged == BEYOND_THE_SUITE.get(entry.name, set()) & {x.check for x in results}
    return {x.check for x in results if x.outcome is Outcome.PASSED}


# A sum over a whole tensor has too wide a bound in 16 bits.
BEYOND_THE_SUITE = {
    "Adafactor": {"bfloat16"},
    "Muon": {"cancelling_gradients"},
}


def in_the_usual_mode(port, checks, seed=0):
    plans = (x for name in checks for x in plans_of(catalogue.CHECKS[name], port, seed))
    return [plan for plan in plans if plan.mode is port.api.usual_mode]


@each(catalogue.correct())
def test_a_correct_port_passes_the_arithmetic(entry):
    """Each on a seed of its own. benchmarks/detection.py runs every check on three."""
    port, seed = entry.port(), catalogue.correct().index(entry) + 1
    plans = in_the_usual_mode(port, ARITHMETIC, seed)
    results = catalogue.judge(x for x in plans if not (x.setting and "sparse" in x.axes))
    assert passed_by(entry, results) >= {"dense_updates", "default_settings", "each_hyperparameter"}
    assert entry.variants.items() <= variants_for(port).describe().items()


@pytest.mark.parametrize("rule", ["Adam", "AMSGrad", "RAdam", "PowerSign", "Adamirror"])
@pytest.mark.parametrize(
    ("dtype", "error"), [("float16", 0.05), ("float32", 1e-4), ("float64", 1e-4)]
)
@pytest.mark.slow
def test_a_small_error_in_the_rate_is_caught(rule, dtype, error):
    def build(h, factor):
        own = (h.base, h.beta) if rule == "PowerSign" else (h.beta1, h.beta2, h.epsilon)
        return getattr(v1, rule)(h.learning_rate * factor, *own)

    for factor, name in [(1 + error, "dense_updates"), (1 - error, "sparse_updates")]:
        implementation = Implementation(
            getattr(reference, rule), functools.partial(build, factor=factor)
        )
        port = new_port(implementation, "skewed")
        plan = next(x for x in plans_of(catalogue.CHECKS[name], port) if x.dtype == dtype)
        with Case(plan) as case, pytest.raises(Mismatch):
            plan.check.function(case)


def test_a_large_decay_may_be_subtracted_from_the_weight():
    """x − 0.75·x rounds a number that is three times the result."""
    (entry,) = [entry for entry in catalogue.correct() if entry.name == "FoldedScalars"]
    plans = plans_of(catalogue.CHECKS["ends_of_the_range"], entry.port())
    results = catalogue.judge(plan for plan in plans if "weight_decay_1.5" in plan.axes)
    assert {result.outcome for result in results} == {Outcome.PASSED}


def test_taking_back_a_step_that_an_overflow_has_lost_is_only_a_hazard():
    (entry,) = [entry for entry in catalogue.correct() if entry.name == "RescaledPrevious"]
    results = catalogue.results(entry.port(), ["overflowing_gradients"])
    assert {result.outcome for _, result in results} == {Outcome.HAZARD}


@pytest.mark.parametrize(("limit", "outcome"), [(100, Outcome.SKIPPED), (0, Outcome.FAILED)])
def test_only_an_error_that_an_overflow_causes_is_excused_by_it(limit, outcome):
    class Raises(arrays.Adam):
        def change(self, i, g):
            if self.t > 1 and abs(g).max() > limit:
                raise FloatingPointError
            return super().change(i, g)

    cases = judged(port_of(Raises), "overflowing_gradients").cases
    assert {case.outcome for case in cases} == {outcome}


def test_radam_in_bfloat16_is_tight_enough_to_judge_its_hazards():
    """Its first rectified steps have a wide bound, and can outnumber the rest in a short run."""
    (entry,) = [entry for entry in catalogue.correct() if entry.name == "HoldsUntilFour"]
    port = entry.port()
    for seed in range(12):
        results = catalogue.results(port, ["late_steps_in_16_bits"], seed)
        assert {result.outcome for _, result in results} == {Outcome.PASSED}


@each([entry for entry in catalogue.correct() if entry.cls.__module__.endswith("torch_correct")])
@pytest.mark.slow
def test_a_correct_torch_port_passes_around_the_formula(entry):
    plans = in_the_usual_mode(entry.port(), set(catalogue.CHECKS) - {*SLOW, *ARITHMETIC})
    passed = passed_by(entry, catalogue.judge(plans))
    assert passed >= {"checkpoint_resume", "event_pairs", "sizes_and_ranks", "multipliers"}


CORRECT = catalogue.correct() + catalogue.lawful()
SAMPLE = random.Random(0).sample(CORRECT, 4)


@each(
    pytest.param(entry, marks=pytest.mark.slow if entry in SAMPLE else pytest.mark.exhaustive)
    for entry in CORRECT
)
def test_a_correct_port_passes_a_whole_run(entry):
    verdict = judged(entry.port(), *catalogue.CHECKS)
    assert verdict.verdict.exit_code == 0, verdict.findings
    assert "checkpoint_resume" in {x.check for x in verdict.cases if x.outcome is Outcome.PASSED}


@each(catalogue.lawful())
def test_a_correct_port_without_a_rule_keeps_the_laws(entry):
    laws = set(catalogue.CHECKS) - {*SLOW, "late_resume", "event_pairs"}
    seed = catalogue.lawful().index(entry)
    results = [result for _, result in catalogue.results(entry.port(), laws, seed)]
    assert not [r for r in results if r.outcome in (Outcome.FAILED, Outcome.ERROR)]
    passed = {result.check for result in results if result.outcome is Outcome.PASSED}
    assert passed >= {"equal_seeds", "checkpoint_resume", "resume_at_each_step", "downhill"}
