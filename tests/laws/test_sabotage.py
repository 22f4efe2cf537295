"""Law 3: sabotage is found, even where it shows only as two values of the plan's axes meet."""

import functools
import itertools

from tests.laws.cells import FRAMEWORKS, ORACLES, checked, each
from tests.laws.flaws import AXES, Flaw
from tests.verdicts import assert_earned

SHARES = {"half": 0.5, "none": 0.0, "opposite": -1.0}
# On any other axis, the two runs that a law compares are wrong alike.
VARIED_BY_THE_LAWS = {"mode", "dtype", "groups", "event"}
# By axis, the checks that are about it. One of these must fail, or else the one that crosses them.
ABOUT = {
    "mode": {"dense_updates"},
    "dtype": {
        "dense_updates",
        "bfloat16",
        "sizes_in_other_dtypes",
        "vector_blocks",
    },
    "setting": {"each_option", "each_hyperparameter", "event_sequences", "settings_by_group"},
    "weights": {"large_variables", "sizes_and_ranks"},
    "groups": {"settings_by_group", "multipliers"},
    "time": {"long_run"},
    "event": {
        "checkpoint_resume",
        "event_pairs",
        "late_resume",
        "resume_at_each_setting",
        "resume_at_each_step",
        "resume_in_other_dtypes",
    },
}


def cells():
    """Each pair of values gets one kind of sabotage, the same under every oracle."""
    for framework, part in FRAMEWORKS.items():
        pairs = [(a, b) for a, b in itertools.combinations(part.VALUES, 2) if AXES[a] != AXES[b]]
        # These two take longest, and share their adapter, so they share out the pairs.
        pairs = {"keras": pairs[::2], "v1": pairs[1::2]}.get(framework, pairs)
        for (first, second), step in zip(pairs, itertools.cycle(SHARES)):
            for oracle in ORACLES:
                if oracle != "laws" or VARIED_BY_THE_LAWS & {AXES[first], AXES[second]}:
                    yield framework, oracle, first, second, step


@functools.lru_cache(maxsize=None)
def _control(framework, oracle):
    """The same wrapper looks at every value, and takes the whole step."""
    part = FRAMEWORKS[framework]
    return checked(framework, oracle, part.flawed(Flaw(part.VALUES)))


@each("framework,oracle,first,second,step", cells())
def test_sabotage_is_found(framework, oracle, first, second, step):
    control = _control(framework, oracle)
    assert control.verdict == ("consistent" if oracle == "laws" else "conforms"), control
    assert_earned(control)
    sabotaged = FRAMEWORKS[framework].flawed(Flaw((first, second), SHARES[step]))
    report = checked(framework, oracle, sabotaged)
    assert report.verdict == "does not conform", report
    faults = [finding for finding in report.findings if finding.level == "fault"]
    # A typo in the wrapper would be rejected too, and prove nothing.
    assert not any(" raised " in finding.headline for finding in faults), report
    failing = {case.partition("[")[0] for finding in faults for case in finding.cases}
    assert failing & {"combinations", *ABOUT[AXES[first]], *ABOUT[AXES[second]]}, failing
