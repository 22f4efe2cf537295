"""tox holds verdicts to the record, and the scoreboard shows that record."""

import json

import pytest

from benchmarks import matrix, scoreboard
from tests.ports.catalogue import CHECKS

RECORDED = {"v1/adam": "conforms; sparse=dense; passed=1; hazards: none"}


def port(target="v1", verdict="conforms", sparse="dense", hazards=(), passed=1):
    return {
        "name": f"{target}/adam",
        "target": target,
        "verdict": verdict,
        "variants": {"sparse": sparse},
        "counts": {"passed": passed, "failed": 0},
        "findings": [{"level": "hazard", "check": check} for check in hazards],
    }


def test_recorded_verdicts_raise_no_problem():
    assert matrix.problems_with({"ports": [port()]}, RECORDED) == []


@pytest.mark.parametrize(
    ("ports", "recorded"),
    [
        ([port(verdict="does not conform")], RECORDED),
        ([port()], {"v1/adam": "does not conform; sparse=dense; passed=1; hazards: none"}),
        ([port(sparse="lazy")], RECORDED),
        ([], RECORDED),
        ([port()], {}),
        ([port(hazards=["xla"])], RECORDED),
        ([port(passed=0)], RECORDED),
    ],
    ids=[
        "broken",
        "fixed",
        "other variant",
        "missing",
        "unrecorded",
        "new hazard",
        "fewer passes",
    ],
)
def test_any_difference_is_a_problem(ports, recorded):
    assert len(matrix.problems_with({"ports": ports}, recorded)) == 1


def test_a_fault_without_a_reproducer_is_a_problem():
    faulty = {**port(), "findings": [{"level": "fault", "check": "slots"}]}
    (problem,) = matrix.problems_with({"ports": [faulty]}, RECORDED)
    assert "the fault in slots has no reproducer" in problem


def test_each_environment_gets_a_table():
    reports = {
        f"tf{version}": {"environment": {"tensorflow": version}, "ports": ports}
        for version, ports in {
            "1.15.5": [port(hazards=["xla", "bad_indices"]), port("contrib", sparse="lazy")],
            "2.22.0": [port(hazards=["bad_indices"])],
        }.items()
    }
    page = scoreboard.render(reports)
    old, new = page.partition("### TF 1.15")[2].split("### TF 2.22")
    assert (
        "| contrib/adam | conforms | sparse=lazy |  |\n| v1/adam | conforms |  | xla, bad_indices |"
        in old
    )
    assert "| v1/adam | conforms |  | bad_indices |" in new
    assert "contrib" not in new


def test_a_documented_limit_is_not_shown_as_a_fault():
    def page(*checks):
        findings = [{"level": "fault", "check": check} for check in checks]
        bert = {**port("bert", "does not conform"), "findings": findings}
        report = {"environment": {"tensorflow": "1.15.5"}, "ports": [bert]}
        return scoreboard.render({"tf115": report}).partition("## Documented limits")

    faults, _, rest = page("iterations")
    assert "global_step" in rest
    assert "global_step" not in faults
    assert "| bert/adam | limit |" in rest
    faults, _, rest = page("iterations", "dense_updates")
    assert "float32" in faults
    assert "| bert/adam | **fault** |" in rest


def test_classes_that_break_a_law_in_one_way_share_a_row():
    findings = [{"level": "fault", "check": "rate_zero"}]
    names = ["pytorch_optimizer.DAdaptAdam", "pytorch_optimizer.DAdaptAdan"]
    ports = [{**port(), "name": name, "findings": findings} for name in names]
    page = scoreboard.render({"libraries": {"environment": {}, "ports": ports}})
    assert page.count("DAdaptAdan") == 1
    assert "laws__first_groups_rate.py) | pytorch_optimizer: DAdaptAdam, DAdaptAdan |" in page


def test_the_page_has_every_recorded_port():
    page = scoreboard.PAGE.read_text("utf-8")
    for verdicts in json.loads(matrix.RECORD.read_text("utf-8")).values():
        assert verdicts
        assert all(f"| {name} |" in page for name in verdicts if "/" in name)


def test_some_reports_change_their_record_and_no_page(tmp_path, monkeypatch, capsys):
    record, page = tmp_path / "verdicts.json", tmp_path / "scoreboard.md"
    record.write_text(json.dumps({"tf115": {}, "tf222": RECORDED}))
    (tmp_path / "tf115.json").write_text(json.dumps({"complete": True, "ports": [port()]}))
    monkeypatch.setattr(matrix, "RECORD", record)
    monkeypatch.setattr(matrix, "REPORTS", tmp_path)
    monkeypatch.setattr(scoreboard, "PAGE", page)
    scoreboard.main()
    assert json.loads(record.read_text()) == {"tf115": RECORDED, "tf222": RECORDED}
    assert not page.exists()
    assert "tox -e tf222" in capsys.readouterr().out


@pytest.mark.parametrize("script", sorted(matrix.REPRODUCERS.glob("*.py")), ids=lambda s: s.stem)
def test_a_reproducer_stands_alone_and_names_its_checks(script):
    assert "optconform" not in script.read_text("utf-8")
    assert set() < set(matrix.Reproducer.read(script).checks) <= set(CHECKS)
