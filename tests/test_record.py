"""The record of the suite's behaviour shows a changed outcome, and coverage that was lost."""

import json

import pytest

from benchmarks import record
from optconform.inputs import Inputs
from tests.commands import ROOT, run

RUN = "stock/arrays/SGD/rule"
DENSE = "free_running_weights[SGD/sgd-dense-float32-arrays]"


def test_a_shortened_case_is_lost_coverage_though_it_still_passes(monkeypatch):
    before = dict([record.recorded(RUN)])
    assert before[RUN][DENSE]["steps"] == {"arrays: float32[8,4]": 20}
    assert not list(record.differences(before, dict([record.recorded(RUN)])))
    monkeypatch.setattr(Inputs.trial, "__defaults__", ((), 19))
    found = list(record.differences(before, dict([record.recorded(RUN)])))
    assert ("lost", f"{RUN} {DENSE}: 20 -> 19 steps in arrays: float32[8,4]") in found
    assert {kind for kind, _ in found} == {"lost"}


@pytest.mark.parametrize(
    ("now", "kinds"),
    [
        ({"a": record.entry_of("skipped", {"jit: float32[2]": 3})}, ["outcome"]),
        ({"a": record.entry_of("passed", {"eager: float32[2]": 3})}, ["gained", "lost"]),
        ({"a": record.entry_of("passed", {"jit: float32[1]": 3})}, ["gained", "lost"]),
        ({}, ["lost"]),
    ],
)
def test_each_kind_of_change_is_named(now, kinds):
    before = {"run": {"a": record.entry_of("passed", {"jit: float32[2]": 3})}}
    assert [kind for kind, _ in record.differences(before, {"run": now})] == kinds


@pytest.mark.slow
def test_the_commands(tmp_path):
    old, new = tmp_path / "new folder/old.json", tmp_path / "new.json"
    assert run(["benchmarks.record", "write", old, RUN], ROOT).returncode == 0
    assert record.compare(old, old) == 0
    changed = json.loads(old.read_text())
    changed[RUN][DENSE]["outcome"] = "skipped"
    new.write_text(json.dumps(changed))
    compared = run(["benchmarks.record", "compare", old, new], ROOT)
    assert (compared.returncode, "passed -> skipped" in compared.stdout) == (1, True)
