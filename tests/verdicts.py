"""Judge a port in this process as a run of some checks would, and read reports."""

from dataclasses import replace

from optconform import Implementation, reference
from optconform.verdicts import Extent, Verdicts
from tests.ports import catalogue
from tests.ports.catalogue import new_port


def port_of(cls, rule=reference.Adam, **fields):
    return new_port(Implementation.from_class(cls, rule, **fields), "port")


def report_on(port, *checks):
    results = [replace(r, order=i) for i, (_, r) in enumerate(catalogue.results(port, checks))]
    return Verdicts.of(results, 0, False, Extent(len(results)))


def judged(port, *checks):
    return report_on(port, *checks).ports[0]


def outcomes(port, *checks):
    return {case.outcome.value for case in judged(port, *checks).cases} - {"skipped"}


def checks_in(finding):
    return list(dict.fromkeys(name.partition("[")[0] for name in finding.cases))


def cases_in(report):
    """Each case of a public report on one optimizer, as `--json` has it."""
    (port,) = report.to_dict()["ports"]
    return port["cases"]


def named(report, outcome):
    """The names of the cases that had this outcome."""
    return [case["id"] for case in cases_in(report) if case["outcome"] == outcome]


def assert_earned(report):
    """A skip is no pass: in float32, each mode that runs at all must judge its plainest cases."""
    resumes = [x for x in cases_in(report) if x["check"] == "checkpoint_resume"]
    is_sparse = {"sparse" in x["axes"] for x in resumes if x["outcome"] != "skipped"} == {True}
    path = "sparse" if is_sparse else "dense"
    cases = [x for x in cases_in(report) if {path, "float32"} <= set(x["axes"])]
    assert not named(report, "error"), report
    plainest = [x for x in cases if x["check"] in (f"{path}_updates", "checkpoint_resume")]
    offered = {x["axes"][-1] for x in cases if x["outcome"] != "skipped"}
    wanted = [x for x in plainest if x["axes"][-1] in offered]
    assert wanted, report
    assert not [x for x in wanted if x["outcome"] == "skipped"], report
