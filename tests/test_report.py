"""What a person sees: a bar, each cause once, short hazards, and a library's table."""

import os
import pty
import re
import subprocess
import sys

import pytest
import tensorflow as tf
import torch

import optconform
from optconform.report import page, terminal
from tests.commands import ARRAYS, ROOT, environment, run
from tests.ports.torch_frame import Torch
from tests.verdicts import checks_in, judged, port_of, report_on

GROUPS = ("multipliers", "multipliers_on_a_schedule", "settings_by_group", "event_pairs")


def faults(port, *checks):
    return [finding for finding in judged(port, *checks).findings if finding.level == "fault"]


class CachesByStep(Torch):
    """The first weight to reach a step works out the settings for all that follow."""

    def update(self, p, g, state, settings):
        cache = vars(self).setdefault("cache", {})
        own = cache.setdefault(state.get("step", 0), dict(settings))
        super().update(p, g, state, own)

    def load_state_dict(self, saved):
        vars(self).pop("cache", None)
        super().load_state_dict(saved)


def test_a_cache_that_weights_share_is_one_finding():
    (found,) = faults(port_of(CachesByStep, unsupported={"foreach": "slow"}), *GROUPS)
    assert set(checks_in(found)) == set(GROUPS)


class FirstGroupOnly(Torch):
    def settings(self, group):
        return self.param_groups[0]


def test_a_layout_fault_of_a_fast_path_is_one_finding_with_its_resume():
    (found,) = faults(port_of(torch.optim.Adam), "layouts", "resume_in_another_layout")
    assert checks_in(found) == ["layouts", "resume_in_another_layout"]


class TwoFaults(FirstGroupOnly):
    def load_state_dict(self, saved):
        pass


def test_two_causes_stay_two_findings():
    assert len(faults(port_of(TwoFaults), "multipliers", "checkpoint_resume")) == 2


@pytest.mark.parametrize(
    "stock", [torch.optim.Adam, tf.keras.optimizers.Adam, tf.compat.v1.train.AdamOptimizer]
)
def test_stock_adam_has_the_hazards_that_its_api_declares(stock):
    port = port_of(stock)
    findings = judged(port, *port.api.stock_hazards).findings
    assert [finding.is_as_stock for finding in findings] == [True] * len(port.api.stock_hazards)


class Writing(Torch):
    def update(self, p, g, state, settings):
        super().update(p, g, state, settings)
        g.zero_()


def test_only_a_hazard_that_stock_adam_shares_is_cut_to_a_line():
    report = report_on(port_of(Writing), "loaded_state_is_a_copy", "gradients_are_left_alone")
    brief, whole = (terminal.render(report, 100, in_full=x) for x in (False, True))
    assert "the one that gave it, as with stock Adam\n\n" in brief
    assert "work on a copy" in brief
    assert (brief.count("reproduce:"), whole.count("reproduce:")) == (1, 2)
    assert "pass -v" in brief
    assert "pass -v" not in whole


def test_a_terminal_gets_a_bar_and_then_one_screen(tmp_path):
    screen, own = pty.openpty()
    command = [sys.executable, "-m", "optconform", "check", f"{ARRAYS}:TooFarAdam", "--rule=adam"]
    variables = environment(TERM="xterm", COLUMNS="120")
    with subprocess.Popen(command, stdout=own, stderr=own, cwd=tmp_path, env=variables) as process:
        os.close(own)
        shown = b""
        with open(screen, "rb", buffering=0) as file, pytest.raises(OSError, match="Errno 5"):  # noqa: PT012
            while True:
                shown += file.read(4096)
    bar, _, report = shown.decode().rpartition("\x1b[?25h")
    assert process.returncode == 1
    assert re.search(r"Checking.*100%", bar)
    assert not re.search(r"bringing up|[.sF]{6}", bar + report)
    # The bar is erased with a carriage return, which takes no line of the screen.
    assert report.count("\n") <= 24
    assert report.splitlines()[-2].startswith("Next: Fix the first fault")
    assert report.splitlines()[-1].startswith("Verdict: does not conform")


@pytest.mark.parametrize(
    ("flags", "blocks", "lists"), [([], 0, 0), (["-v"], 1, 0), (["-vv"], 1, 1)]
)
def test_v_has_the_rest(run, flags, blocks, lists):
    chosen = ("-n0", "-k", "loaded_state_is_a_copy")
    text = run("optconform", "check", "torch.optim:SGD", *chosen, *flags).text
    assert (text.count("remedy:"), text.count(" HAZARD")) == (blocks, lists)


def test_a_librarys_page_has_one_table_of_its_classes(run, tmp_path):
    chosen = ("-n0", "-k", "dense_updates or downhill")
    run("optconform", "check", f"{ARRAYS}:[ACW]*", "--html=r.html", *chosen)
    opening = (tmp_path / "r.html").read_text("utf-8").partition("<details")[0]
    rows = re.findall(r"<tr><td>(?:<a[^>]*>)?(\w+).*?<td[^>]*>([^<]*)<td>(\w*)", opening, re.DOTALL)
    assert opening.count("<table") == 1
    assert rows == sorted(rows, key=lambda row: row[0].lower())
    assert {
        ("Adam", "conforms", "adam"),
        ("Cubic", "consistent", ""),
        ("Wrapper", "cannot be built", ""),
    } <= set(rows)


class Raising(Torch):
    def update(self, p, g, state, settings):
        if p.dtype == torch.float64 and state:
            raise ValueError("no `<b>` here")
        super().update(p, g, state, settings)


def test_a_page_has_the_faults_first_and_folds_the_rest():
    report = optconform.check([torch.optim.Adamax, Raising], select="dense-float64-loop updates")
    text = page.render(report._report)
    faults, _, rest = text.partition("<table")
    assert re.search(r"Fault in Raising\S*: <code>step</code> raised ValueError", faults)
    assert "<code>&lt;b&gt;</code>" in faults
    assert (rest.count('<details class="port">'), rest.count("<article")) == (2, 0)


def test_the_terminal_leads_with_the_skips_and_variants_that_matter():
    report = optconform.check(
        torch.optim.RAdam, unsupported={"float16": "too slow"}, select="_updates"
    )
    brief, whole = report.text(), report.text(verbose=True)
    assert re.search(r"verified:\n +\d+  declined: too slow\n +\d+  for features that", brief)
    assert "epsilon_style=hat" in brief
    for words in ("sparse gradients", "threshold=5"):
        assert (words in brief, words in whole) == (False, True)


@pytest.mark.parametrize(
    ("option", "code", "said"),
    [
        ("--quik", 2, "there is no option --quik; did you mean --quick?"),
        ("--frobnicate=1", 2, "there is no option --frobnicate; see --help"),
        # pytest's own, though it looks like one of ours.
        ("--quiet", 0, "Verdict: conforms"),
    ],
)
def test_a_mistyped_option_is_named(option, code, said):
    target = "tests.laws.in_arrays:Momentum"
    result = run(["optconform", "check", target, option, "-n0", "-kdownhill"], ROOT)
    assert (result.returncode, said in result.text, "usage:" in result.text) == (code, True, False)
