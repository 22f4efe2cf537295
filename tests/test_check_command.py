"""`optconform check` and the pytest plugin, from outside."""

import json
import signal
import subprocess
import sys
from xml.etree import ElementTree

import jsonschema
import pytest

from tests.commands import (
    ARRAYS,
    BROKEN,
    ONE_CASE,
    ROOT,
    assert_leaves_nothing_behind,
    environment,
    heed_interrupts,
)

SCHEMA = json.loads((ROOT / "src/optconform/report/report.schema.json").read_text("utf-8"))
SUITE = ("pytest", "--pyargs", "optconform.conformance")
TOO_FAR = (f"{BROKEN}:TooFarAdam", "--rule=adam")
SOME_CASES = ("-k", "dense_updates or free_running or bfloat16")
RIGHT = f"{ARRAYS}:Adam"


def report_at(path):
    report = json.loads(path.read_text("utf-8"))
    jsonschema.validate(report, SCHEMA)
    return report


def test_one_fault_is_reported_once_and_alike_on_any_workers(run, tmp_path):
    gateways = ("--tx", f"popen//python={sys.executable}")
    for name, workers in {"alone": ["-n0"], "two": ["-n2"], "gateway": gateways}.items():
        files = (f"--json={name}.json", f"--html={name}.html", "--junitxml=junit.xml")
        result = run(
            "optconform",
            "check",
            f"{ARRAYS}:TooFarAdam",
            *TOO_FAR[1:],
            "--seed=7",
            *files,
            *SOME_CASES,
            *workers,
        )
        assert result.returncode == 1, result.text
        assert result.text.count("constant factor (about 1.5)") == 1
        assert "6 cases of dense_updates, free_running_weights; seed 7" in result.text
        assert "built as TooFarAdam(lr=h.learning_rate" in result.text
        assert "Traceback" not in result.text
        for kind in ("json", "html"):
            assert (tmp_path / f"{name}.{kind}").read_bytes() == (
                tmp_path / f"alone.{kind}"
            ).read_bytes()
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == 6
    assert report_at(tmp_path / "two.json")["verdict"] == "does not conform"


@pytest.mark.slow
def test_a_failure_comes_with_a_command_and_a_script_that_reproduce_it(run, tmp_path):
    result = run("optconform", "check", *TOO_FAR, "-x", "-n0", "--json=r.json", "--script=bug.py")
    assert result.returncode == 1, result.text
    command = report_at(tmp_path / "r.json")["ports"][0]["findings"][0]["reproduce"]
    again = subprocess.run(
        f"{sys.executable} -m {command} -n0", shell=True, env=environment(), capture_output=True
    )
    assert again.returncode == 1
    assert b"does not conform: 1 failed (1 of" in again.stdout
    script = (tmp_path / "bug.py").read_text()
    assert len(script.splitlines()) < 70
    assert "optconform" not in script.replace(str(ROOT), "")
    assert run("bug").stderr.splitlines()[-1].startswith("AssertionError")
    (tmp_path / "fixed.py").write_text(script.replace("TooFarAdam", "Terse"))
    assert run("fixed").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        ((RIGHT, *ONE_CASE), 0, "Verdict: conforms"),
        (("v1", "--rule=adam", "-k", "float16_range or large_weights", "-v"), 0, "remedy:"),
        (("v1", "--rule=adam", "-k", "float16_range", "--strict"), 1, "hazard: v1/adam: float16"),
        ((RIGHT, "-k", "bfloat16"), 2, "Verdict: not judged"),
        ((RIGHT, "-k", "nothing_like_this"), 2, "Verdict: not judged: no case ran"),
    ],
)
def test_exit_codes(run, arguments, code, text):
    result = run("optconform", "check", *arguments, "-n0")
    assert (result.returncode, text in result.text) == (code, True), result.text


def test_a_gpu_can_be_required(run):
    case = "on_gpu and dense and float32 and session"
    result = run(*SUITE, "--impl=v1", "--impl-require-gpu", "-k", case, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert "a GPU is required" in result.text


def test_pytest_does_not_pass_a_run_that_verified_nothing(run):
    assert run(*SUITE, f"--impl={RIGHT}", "-k", "bfloat16").returncode == 5


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_an_unknown_name_is_one_line(run, workers):
    result = run(*SUITE, "--impl=nonesuch", workers)
    assert result.returncode == 4
    (line,) = result.stderr.strip().splitlines()
    assert "'nonesuch'" in line
    assert "fused" in line


def test_a_target_that_does_not_import_shows_its_own_traceback(run, tmp_path):
    (tmp_path / "port.py").write_text("def setup():\n    1 / 0\n\nsetup()\n")
    result = run("optconform", "check", "port.py:Adam")
    assert result.returncode == 2
    assert result.text.count("ZeroDivisionError") == 1
    assert "line 2, in setup" in result.text
    assert "harness" not in result.text


@pytest.mark.parametrize("command", [("check", "-n1"), ("identify",)])
def test_a_port_that_dies_while_it_is_built_is_not_judged(run, command):
    result = run("optconform", command[0], f"{ARRAYS}:DiesWhenBuilt", *command[1:])
    assert result.returncode == 2
    assert "the port crashed" in result.text
    assert "INTERNALERROR" not in result.text


@pytest.mark.parametrize(
    "option",
    ["--json=no/such/r.json", "--html=.", "--script=port.py/x", "--json=port.py", "--junitxml=."],
)
def test_an_unwritable_report_is_refused_before_the_run(run, tmp_path, option):
    (tmp_path / "port.py").write_text("open('imported', 'w')")
    result = run("optconform", "check", "port.py:Adam", option)
    assert result.returncode == 2
    assert "cannot write" in result.text or "must be a filename" in result.text
    assert [path.name for path in tmp_path.iterdir()] == ["port.py"]


def test_crashes_and_hangs_are_single_failures(run, tmp_path):
    cases = "dense_updates or many_variables or twin_names"
    arguments = ("--rule=adam", "--timeout=5", "--json=r.json", "-n1", "-k", cases)
    result = run("optconform", "check", f"{ARRAYS}:Fragile", *arguments)
    assert result.returncode == 1, result.text
    (port,) = report_at(tmp_path / "r.json")["ports"]
    assert {finding["headline"]: finding["cases"] for finding in port["findings"]} == {
        "the port hung": ["dense_updates[Fragile/adam-dense-float64-arrays]"],
        "the port crashed": [
            "dense_updates[Fragile/adam-dense-float16-arrays]",
            "many_variables[Fragile/adam-dense-float32-arrays]",
        ],
    }
    assert port["cases"][-1]["outcome"] == "passed"


def test_a_step_on_a_long_list_gets_more_time_but_can_still_hang(run, tmp_path):
    targets = [f"{ARRAYS}:{name}OnLongLists" for name in ("Slow", "Hangs")]
    arguments = ("--rule=adam", "--timeout=2", "--json=r.json", "-n2", "-k", "many_variables")
    result = run("optconform", "check", *targets, *arguments)
    slow, hung = report_at(tmp_path / "r.json")["ports"]
    assert [case["outcome"] for case in slow["cases"]] == ["passed"]
    assert [finding["headline"] for finding in hung["findings"]] == ["the port hung"]
    assert "stopped after 20 s" in result.text


@pytest.mark.parametrize(
    "arguments", [("check", "port.py:Adam", "-n1", *ONE_CASE), ("identify", "port.py:*")]
)
def test_workers_do_not_spin_unless_the_user_says_so(run, tmp_path, monkeypatch, arguments):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    (tmp_path / "port.py").write_text(
        "from os import environ as e\n"
        "print(e['OMP_WAIT_POLICY'], e['OPENBLAS_NUM_THREADS'], file=open('seen', 'w'), flush=True)"
    )
    run("optconform", *arguments, OPENBLAS_NUM_THREADS="3")
    assert (tmp_path / "seen").read_text() == "PASSIVE 3\n"


HANGING_CASE = ("-k", "dense_updates and float64")


@pytest.mark.parametrize(
    ("number", "arguments", "code"),
    [
        (signal.SIGINT, ("optconform", "check", f"{ARRAYS}:Fragile", "-n1", *HANGING_CASE), 2),
        (signal.SIGTERM, ("optconform", "check", f"{ARRAYS}:Fragile", "-n0", *HANGING_CASE), 2),
        (signal.SIGKILL, ("optconform", "check", f"{ARRAYS}:Fragile", "-n1", *HANGING_CASE), -9),
        (signal.SIGTERM, (*SUITE, f"--impl={ARRAYS}:Fragile", "-n1", *HANGING_CASE), 2),
        (signal.SIGTERM, ("optconform", "compare", f"{ARRAYS}:Fragile", RIGHT), 2),
        (signal.SIGTERM, ("optconform", "identify", "asleep:*"), 2),
    ],
)
@pytest.mark.slow
def test_no_signal_leaves_a_hung_process_behind(tmp_path, number, arguments, code):
    (tmp_path / "asleep.py").write_text(
        "import os\nos.system('sleep 600 & echo $! > hanging.pid; wait')"
    )
    process = subprocess.Popen(
        [sys.executable, "-m", *arguments],
        cwd=tmp_path,
        env=environment(),
        preexec_fn=heed_interrupts,
    )
    assert_leaves_nothing_behind(process, number, tmp_path)
    assert process.returncode == code


def test_a_ports_text_stays_text(run, tmp_path):
    files = ("--html=r.html", "--json=r.json", "--junitxml=r.xml")
    result = run(
        "optconform", "check", f"{ARRAYS}:Shouting", "--rule=adam", "-n1", *files, *ONE_CASE
    )
    assert result.returncode == 1, result.text
    assert r"<script>alert(1)</script> [bold red] \x1b[2J" in result.text
    assert "\x1b" not in result.text
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "http" not in page.replace("http-equiv", "")


def test_identify(run):
    result = run("optconform", "identify", "optconform.implementations.fused.v1:RAdam")
    assert result.returncode == 0
    assert "RAdam, epsilon_style=hat, threshold=5, warm_up=momentum, sparse=dense" in result.stdout


def test_identify_names_the_nearest_rule_and_the_departure(run):
    result = run("optconform", "identify", f"{ARRAYS}:UphillAdam")
    assert result.returncode == 1
    assert "nearest to Adam, epsilon_style=paper" in result.stdout
    assert "the step has the wrong sign" in result.stdout


def test_list_says_what_is_usable(run):
    lines = run("optconform", "list", COLUMNS="300").stdout.splitlines()
    rows = {line.split()[0]: line for line in lines}
    assert "yes" in rows["fused"].split()
    assert "pip install" in rows["contrib"]


@pytest.mark.parametrize("lines", [0, 2])
def test_a_reader_that_leaves_early_gets_no_traceback(lines, tmp_path):
    command = [sys.executable, "-m", "optconform", "check", f"{ARRAYS}:TooFarAdam", *ONE_CASE]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*command, "--rule=adam", "-n0"], cwd=tmp_path, env=environment(), **pipes
    ) as process:
        for _ in range(lines):
            process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode in (1, 2)
