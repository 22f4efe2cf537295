"""`--baseline`: old faults fail nothing, and cannot hide new ones."""

import json

import numpy as np
import pytest
import torch

import optconform
from optconform import Implementation, TargetError, reference
from tests.commands import ROOT

LIBRARY = """
class Descent:
    def __init__(self, lr=0.01):
        self.lr = lr

    def step(self, weights, gradients):
        return [x - self.lr * g for x, g in zip(weights, gradients)]


class MySGD(Descent):
    def step(self, weights, gradients):
        return [x - 2 * self.lr * g for x, g in zip(weights, gradients)]
"""
FEW = ("-n0", "-k", "dense_updates or checkpoint_resume")


def descent(slip=lambda x, g: g):
    class SGD:
        def __init__(self, lr=0.01):
            self.lr = lr

        def step(self, weights, gradients):
            return [x - self.lr * slip(x, g) for x, g in zip(weights, gradients)]

    return SGD


def only_in(*dtypes):
    return descent(lambda x, g: 2 * g if x.dtype.name in dtypes else g)


@pytest.fixture
def since(tmp_path):
    """Check one optimizer with the report on another as its baseline."""

    def check(earlier, now, edit=lambda report: None, rule="sgd", first="dense_updates", **options):
        report = optconform.check(earlier, rule, select=first).to_dict()
        edit(report)
        (tmp_path / "old.json").write_text(json.dumps(report))
        options = {"select": "dense_updates", "baseline": tmp_path / "old.json", **options}
        return optconform.check(now, rule, **options)

    return check


def changes(report):
    return [(x["kind"], x["text"]) for x in report.to_dict()["changes"]]


def test_an_old_fault_passes_and_stays_in_the_verdict(since):
    report = since(only_in("float16"), only_in("float16"))
    assert (bool(report), report.verdict, changes(report)) == (True, "does not conform", [])
    assert str(report).endswith("Against the baseline: passes, with no new fault")


def test_a_new_fault_does_not_hide_in_the_same_check(since):
    report = since(only_in("float16"), only_in("float16", "float32"))
    assert not report
    assert [x.cases for x in report.new_faults] == [["dense_updates[SGD/sgd-dense-float32-arrays]"]]


@pytest.mark.parametrize(
    "slip", [lambda x, g: 2.02 * g, lambda x, g: -2 * g, lambda x, g: 2 * g + 0.01 * x]
)
def test_a_new_fault_does_not_hide_in_the_same_case(since, slip):
    doubled = descent(lambda x, g: 2 * g)
    assert since(doubled, descent(lambda x, g: (g / 3 + g * 5 / 3).astype(g.dtype)))
    report = since(doubled, descent(slip))
    assert not report
    assert "it failed in another way before" in changes(report)[0][1]


def test_a_load_that_loses_more_than_it_did_is_a_new_fault(since):
    def keeping(share):
        class SGD(torch.optim.Optimizer):
            def __init__(self, params, lr=0.1, momentum=0.9):
                super().__init__(params, {"lr": lr, "momentum": momentum})

            def step(self):
                for group in self.param_groups:
                    for p in group["params"]:
                        own, g = self.state[p], p.grad.float()
                        own["thirds"] = own.get("thirds", 0) + g / 3
                        own["m"] = group["momentum"] * torch.as_tensor(own.get("m", 0)).float() + g
                        p.data -= (group["lr"] * own["m"]).to(p.dtype)

            def load_state_dict(self, state):
                super().load_state_dict(state)
                for own in self.state.values():
                    own["m"] *= share

        return SGD

    select = "resume_in_other_dtypes dense-float16"
    old = since(keeping(1), keeping(1), select=select, first=select)
    assert old
    assert "a load rounds a slot" in old.findings[0].detail
    assert not since(keeping(1), keeping(0), select=select, first=select)


def test_one_assertion_of_a_users_check_is_not_another(since, tmp_path):
    def failing_at(number):
        def mine(start):
            start()
            assert number != 1
            assert number != 2

        return Implementation.from_class(descent(), reference.SGD, checks=[mine])

    options = {"first": "own_checks", "select": "own_checks"}
    assert since(failing_at(2), failing_at(2), **options).ports["SGD/sgd"]
    assert not since(failing_at(2), failing_at(1), **options).ports["SGD/sgd"]


def test_a_fault_that_never_repeats_itself_stays_old(since):
    noisy = descent(lambda x, g: g * np.random.default_rng().uniform(1, 3))
    assert since(noisy, noisy)


def test_a_fault_that_is_gone_is_listed_unless_its_cases_did_not_run(since):
    assert changes(since(only_in("float16"), descent())) == [
        ("fault gone", "the update does not follow the rule")
    ]
    assert changes(since(only_in("float16"), descent(), select="dense_updates float32")) == []


def test_versions_and_variants_are_shown_and_fail_nothing(since):
    def edit(report):
        report["environment"]["numpy"] = "1.0"
        report["ports"][0]["variants"]["epsilon_style"] = "hat"

    adam = f"{ROOT}/tests/ports/arrays.py:Adam"
    report = since(adam, adam, edit, rule="adam")
    assert report
    assert changes(report) == [
        ("variant", "epsilon_style=paper, and was hat"),
        ("version", f"{np.__version__}, and was 1.0"),
    ]


def test_a_baseline_of_another_version_is_followed_to_the_new_names(tmp_path):
    """The members of a list were called ALL and ALL+, and no case had a signature."""
    (tmp_path / "ports.py").write_text(f"{LIBRARY}\nALL = [Descent, MySGD]")
    target, file = f"{tmp_path}/ports.py:ALL", tmp_path / "old.json"
    report = optconform.check(target, "sgd", select="dense_updates").to_dict()
    assert [port["name"] for port in report["ports"]] == ["Descent/sgd", "MySGD/sgd"]
    del report["suite"]
    text = json.dumps(report).replace("Descent/", "ALL/").replace("MySGD/", "ALL+/")
    file.write_text(text, "utf-16")
    assert optconform.check(target, "sgd", select="dense_updates", baseline=file)
    file.write_text(json.dumps({**json.loads(text), "ports": json.loads(text)["ports"][::-1]}))
    assert not optconform.check(target, "sgd", select="dense_updates", baseline=file)


def test_the_first_stored_report_is_a_baseline():
    report = optconform.check(
        descent(), select="float32", baseline=ROOT / "tests/stored/report.json"
    )
    assert report
    assert [kind for kind, _ in changes(report)][-1] == "note"


def test_cases_skip_what_the_baseline_has(since, tmp_path):
    since(only_in("float16"), descent())
    ended = {}
    for case in optconform.cases(
        only_in("float16", "float32"), "sgd", baseline=tmp_path / "old.json"
    ):
        if case.name.startswith("dense_updates") and "float64" not in case.name:
            with pytest.raises(Exception, match="does not follow") as raised:
                case.run()
            ended[case.name.split("-")[3]] = raised.typename
    assert ended == {"float32": "AssertionError", "float16": "SkipTest"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "cannot read"),
        ("", "is no report"),
        ("[]", "is no report"),
        ('{"format": "optconform.bench", "version": 1}', "is no report"),
        (
            '{"format": "optconform.report", "version": 1, "seed": 0, "complete": false, '
            '"environment": {}, "ports": []}',
            "judged nothing",
        ),
    ],
)
def test_a_bad_baseline_is_refused(tmp_path, text, complaint):
    if text is not None:
        (tmp_path / "old.json").write_text(text)
    with pytest.raises(TargetError, match=complaint):
        optconform.check(
            Implementation.from_class(descent(), reference.SGD), baseline=tmp_path / "old.json"
        )


def test_a_library_goes_green_and_then_red_in_each_way(run, tmp_path):
    library = tmp_path / "library.py"

    def check(source, *more):
        library.write_text(source)
        return run("optconform", "check", "library.py:*", *FEW, *more, PYTHONDONTWRITEBYTECODE="1")

    assert check(LIBRARY, "--json=old.json").returncode == 1
    green = check(LIBRARY, "--baseline=old.json", "-x", "--junitxml=junit.xml")
    assert green.returncode == 0, green.text
    assert 'failures="0"' in (tmp_path / "junit.xml").read_text()
    assert check(LIBRARY.replace("2 *", "3 *"), "--baseline=old.json").returncode == 1
    for source, reason in [
        (LIBRARY.replace("x - self.lr * g ", "x - self.lr * g**3 "), "it followed the rule sgd"),
        (LIBRARY.replace("Descent", "_Descent"), "the pattern no longer finds it"),
        (LIBRARY.replace("x - self.lr", "x - self.typo"), "its first step raises"),
    ]:
        lost = check(source, "--baseline=old.json")
        assert (lost.returncode, reason in " ".join(lost.text.split())) == (2, True), lost.text
    before = (tmp_path / "old.json").read_text()
    assert "also an input" in check(LIBRARY, "--baseline=old.json", "--json=old.json").text
    assert (tmp_path / "old.json").read_text() == before
