"""Judge a port in this process, as a run of some checks would."""

from dataclasses import replace

from optconform import Implementation, reference
from optconform.analysis.verdicts import Extent, Verdicts
from optconform.ports.probing import new_port
from tests.ports import catalogue


def port_of(cls, rule=reference.Adam, **fields):
    return new_port(Implementation.from_class(cls, rule, **fields), "port")


def report_on(port, *checks):
    results = [replace(r, order=(i,)) for i, (_, r) in enumerate(catalogue.results(port, checks))]
    return Verdicts.of(results, 0, False, Extent(len(results)))


def judged(port, *checks):
    return report_on(port, *checks).ports[0]


def outcomes(port, *checks):
    return {case.outcome.value for case in judged(port, *checks).cases} - {"skipped"}
