"""A run checks the code that was named, says how much it checked, and damages nothing."""

import json
import signal

import pytest

from optconform._cli import main
from optconform.errors import TargetError
from optconform.port.loading import load_ports
from optconform.port.registry import find_target
from optconform.port.selection import Selection
from optconform.report import terminal
from tests.commands import ARRAYS
from tests.ports.torch_frame import Torch
from tests.verdicts import port_of, report_on

ONE_CASE = ("-n0", "-k", "large_weights and float32")
PORT = """\
import ctypes, os
class Bad:
    def __init__(self, lr, betas, eps): ...
    def step(self, weights, gradients):
        if vars(self):
            {}
        self.has_stepped = True
"""


def test_a_partial_run_says_so(run, tmp_path):
    arguments = (
        "check",
        "torch.optim:Adam",
        "-n0",
        "--json=r.json",
        "--timeout=1e30",
        "-W",
        "error",
    )
    result = run("optconform", *arguments, "-k", "large_weights and float32")
    report = json.loads((tmp_path / "r.json").read_text())
    selection = report["selection"]
    assert result.returncode == 0, result.text
    assert f"Verdict: conforms: 1 passed (1 of {selection['of']} cases selected" in result.text
    assert selection["of"] > 300
    assert (report["complete"], selection["chosen_by"]) == (False, ["-k large_weights and float32"])


@pytest.mark.parametrize("end", ["os._exit(0)", "ctypes.CDLL(None)._exit(0)"])
def test_a_port_that_exits_is_faulty_and_leaves_no_older_verdict(run, tmp_path, end):
    (tmp_path / "port.py").write_text(PORT.format(end))
    for name in ("r.json", "r.html"):
        (tmp_path / name).write_text('"conforms"')
    files = ("--json=r.json", "--html=r.html")
    result = run("optconform", "check", "port.py:Bad", "--rule=adam", *files, *ONE_CASE)
    assert result.returncode == 1, result.text
    assert not any("conforms" in (tmp_path / name).read_text() for name in ("r.json", "r.html"))


def test_a_report_replaces_no_source_of_a_module_target(run, tmp_path):
    source = PORT.format("pass")
    (tmp_path / "myadam.py").write_text(source)
    result = run(
        "optconform", "check", "myadam:Bad", "--rule=adam", "--script=myadam.py", *ONE_CASE
    )
    assert (result.returncode, "it is also an input" in result.text) == (2, True), result.text
    assert (tmp_path / "myadam.py").read_text() == source


@pytest.mark.parametrize("victim", ["mine.py", "helper.py", "link.json"])
@pytest.mark.parametrize(
    "command",
    [
        "compare mine:Bad mine:Bad --json",
        "check mine:* --json",
        "check mine:Bad --html",
        "check mine:Bad --junitxml",
        "check mine:Bad --script",
        "bench mine:Bad --json",
        "vectors --rule mine:Rule -o",
        "verify outputs.json --rule mine:Rule --json",
    ],
)
def test_no_output_of_any_command_replaces_code(tmp_path, monkeypatch, capsys, command, victim):
    sources = {"mine.py": "from helper import Bad", "helper.py": PORT.format("pass")}
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    (tmp_path / "link.json").symlink_to("helper.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert main([*command.split(), victim]) == 2
    assert f"cannot write {victim}" in capsys.readouterr().err.replace(f"{tmp_path}/", "")
    assert {name: (tmp_path / name).read_text() for name in sources} == sources


def test_a_script_replaces_an_earlier_script(run):
    for _ in range(2):
        result = run("optconform", "check", f"{ARRAYS}:TooFarAdam", "--script=bug.py", *ONE_CASE)
        assert result.returncode == 1, result.text


@pytest.mark.parametrize("other", ["--html=./out", "--junitxml=out"])
def test_two_outputs_share_no_path(run, other):
    result = run("optconform", "check", "v1", "--json=out", other)
    assert (result.returncode, "a file of its own" in result.text) == (2, True), result.text


@pytest.fixture
def folders(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "core.py").write_text(f"OWNER = {name!r}")
        (tmp_path / name / "port.py").write_text("from core import OWNER")
    return tmp_path


def test_each_file_gets_its_own_neighbours(folders):
    assert [find_target(f"{folders}/{name}/port.py:OWNER") for name in "aba"] == list("aba")


def test_the_working_directory_beats_a_copy_on_the_path(folders, monkeypatch):
    monkeypatch.syspath_prepend(folders / "a")
    monkeypatch.chdir(folders / "b")
    assert find_target("port:OWNER") == "b"


def test_an_unrelated_pytest_run_sees_no_change(run, tmp_path):
    (tmp_path / "conftest.py").write_text(
        "import sys\nassert 'numpy' not in sys.modules\n"
        "def pytest_addoption(parser): parser.addoption('--impl')\n"
    )
    (tmp_path / "test_own.py").write_text(
        "def test(pytestconfig): assert pytestconfig.option.impl == 'mine'"
    )
    result = run("pytest", "--impl", "mine")
    assert result.returncode == 0, result.text


@pytest.mark.parametrize("newline", ["\n", "\r", "\u2028", "\x85"])
def test_a_ports_text_forges_no_line(newline):
    forged = f"{newline}Verdict: conforms"

    class Forger(Torch):
        def update(self, p, g, state, settings):
            if state:
                raise type(f"Error{forged}", (Exception,), {})(forged)
            super().update(p, g, state, settings)

    port = port_of(Forger, unsupported={"float16": forged}, known_failures={"float64": forged})
    lines = terminal.render(report_on(port, "large_weights"), 100).splitlines()
    assert len([line for line in lines if line.lstrip().startswith("Verdict")]) == 1


@pytest.mark.parametrize("text", ["x={[1]:2}", "sparse={[1]:2}", "sparse=" + "(" * 999])
def test_a_variant_that_is_no_literal_gets_a_message(text):
    with pytest.raises(TargetError, match=r"has no variant|must be one of"):
        load_ports(["v1"], Selection(variants=[text]))
