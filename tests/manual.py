"""Run what the manual shows, in the order in which each page shows it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.commands import ROOT, environment

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])
# Enough of the suite to give each command its exit code. A command's own -k wins.
FEW_CASES = (
    "-k '(dense_updates or repeated_indices or config or gradients_are_left) and float32"
    " and not (session or function) or sliced_weights-dense-float32-fused'"
)
# The tox environments that run the commands which need more than the `test` extra, or take long.
_ELSEWHERE = {
    "installs": r"^(python3 -m venv|pip |tox)",
    "libraries": r"triton|bitsandbytes|torchao",
    "moves": r"optax|optconform compare |'torch.optim:\*'  # exits",
}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def home_of(command):
    return next((home for home, words in _ELSEWHERE.items() if re.search(words, command)), None)


def commands_for(home):
    shell = (text for page in PAGES for language, text in blocks(page) if language == "sh")
    return [line for text in shell for line in text.splitlines() if home_of(line) == home]


def pages_for(home):
    own = commands_for(home)
    return [page for page in PAGES if any(f"\n{x}\n" in page.read_text("utf-8") for x in own)]


def output_of(command, folder, code=0, options=FEW_CASES):
    variables = environment(
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        PYTHONPATH=str(folder / "examples/my_port"),
        PYTEST_ADDOPTS=options,
        CUDA_VISIBLE_DEVICES="",
    )
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == code, (command, result.stdout + result.stderr)
    return result.stdout


def narrowed(line, options):
    """`check` ignores PYTEST_ADDOPTS, so it gets the options as arguments."""
    is_whole = line.startswith("optconform check") and " -k " not in line
    return f"{line.partition('  #')[0]} {options}" if is_whole else line


def run_page(page, folder, home=None):
    """A block of text is what the command before it prints. A line of … stands for more."""
    for name in ("benchmarks", "conformance", "docs", "examples", "tests"):
        shutil.copytree(ROOT / name, folder / name)
    found, printed = blocks(page), None
    for (language, text), (_, following) in zip(found, [*found[1:], ("", "")]):
        if language == "python" and not home:
            output_of([sys.executable, "-c", text], folder)
        elif language == "text" and printed is not None:
            assert all(part in printed for part in text.split("…\n")), printed
        elif language == "sh":
            options = "" if "Verdict: " in following else FEW_CASES
            for line in text.splitlines():
                code, printed = int(line.partition("# exits ")[2][:1] or 0), None
                if home_of(line) == home:
                    printed = output_of(
                        ["bash", "-c", narrowed(line, options)], folder, code, options
                    )
