"""The wheel, the git URL, the example port, and which module may import which."""

import functools
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.commands import ARRAYS, ONE_CASE, ROOT, environment

PACKAGES = ("reference", "conformance", "implementations")


def call(*command, cwd):
    result = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def checkout(tmp_path):
    """A copy in which links are plain files, as git makes them on Windows."""
    copy = tmp_path / "checkout"
    clutter = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=clutter)
    for name in PACKAGES:
        (copy / "src/optconform" / name).unlink()
        (copy / "src/optconform" / name).write_text(f"../../{name}")
    return copy


@pytest.fixture
def install(tmp_path):
    """Installs into a new environment, which borrows this one's libraries but not this project."""
    home = tmp_path / "venv"
    venv.create(home)
    python = str(home / "bin/python")
    (site,) = home.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_paths()["purelib"])

    def pip(*sources):
        call(python, "-m", "pip", "install", "--no-deps", "--ignore-installed", *sources, cwd=home)
        assert str(home) in call(
            python, "-c", "import optconform.reference as r; print(r)", cwd=home
        )
        return python

    return pip


@pytest.fixture
def wheel(checkout):
    call(sys.executable, "-m", "build", "--wheel", cwd=checkout)
    (built,) = checkout.glob("dist/*.whl")
    return built


@pytest.fixture
def git_url(checkout):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], ["commit", "-m", "test"]):
        call("git", *identity, *command, cwd=checkout)
    return f"git+{checkout.as_uri()}"


@pytest.mark.slow
def test_the_wheel_is_whole_and_checks_the_example_port(checkout, wheel, install, tmp_path):
    sources = [p for name in PACKAGES for p in (checkout / name).rglob("*.*")]
    expected = {Path("optconform", p.relative_to(checkout)) for p in sources}
    expected |= {
        p.relative_to(checkout / "src") for p in (checkout / "src/optconform").rglob("*.*")
    }
    assert expected <= set(map(Path, zipfile.ZipFile(wheel).namelist()))
    python = install(str(wheel), str(checkout / "examples/my_port"))
    run = functools.partial(call, python, "-m", cwd=tmp_path)
    assert "12 passed" in run("pytest", "--pyargs", "optconform.conformance", *ONE_CASE)
    if shutil.which("c++"):
        native = ("--impl=fused-native", "--impl-rule=radam", *ONE_CASE)
        assert "2 passed" in run("pytest", "--pyargs", "optconform.conformance", *native)
    assert "Verdict: conforms except for known failures" in run(
        "optconform", "check", "my-port", "-n0", "-k", "config or large_weights"
    )


@pytest.mark.slow
def test_it_installs_from_a_git_url(git_url, install, tmp_path):
    run = functools.partial(call, install(git_url), "-m", cwd=tmp_path)
    assert "1 passed" in run(
        "pytest", "--pyargs", "optconform.conformance", f"--impl={ARRAYS}:Adam", *ONE_CASE
    )


def test_imports_run_one_way():
    program = (
        "from importlinter.cli import lint_imports as lint; raise SystemExit(lint(no_cache=True))"
    )
    assert " 0 broken" in call(
        sys.executable, "-c", f"import sys; sys.path.insert(0, 'src'); {program}", cwd=ROOT
    )


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("optconform, optconform.plugin.hooks, optconform._cli", "tensorflow"),
        ("optconform.implementations.fused.keras, optconform.implementations.fused.v1", "pytest"),
    ],
)
@pytest.mark.slow
def test_an_import_brings_no_more_than_it_needs(modules, unwanted, tmp_path):
    program = f"import sys, {modules}; print({unwanted!r} in sys.modules)"
    assert call(sys.executable, "-c", program, cwd=tmp_path).strip() == "False"
