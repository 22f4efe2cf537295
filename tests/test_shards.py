"""`--ranks`. tests/test_catalogue.py has the ports that are wrong on shards."""

import dataclasses
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import optconform
from optconform.adapters.base import Sharding
from optconform.port.port import Hardware
from optconform.runner import ranks
from optconform.runner.plan import plans_of
from tests import commands
from tests.ports import catalogue, torch_shards
from tests.ports.catalogue import new_port
from tests.verdicts import checks_in, judged

CHECKS = [name for name, check in catalogue.CHECKS.items() if "shards" in check.function.__module__]
PORTS = commands.ROOT / "tests" / "ports" / "torch_shards.py"


@pytest.fixture(autouse=True)
def _released():
    yield
    ranks.release()


def port_of(cls, **hardware):
    return new_port(cls.implementation(), "port", hardware=Hardware(**{"ranks": 2, **hardware}))


def children():
    listed = subprocess.run(["pgrep", "-P", str(os.getpid())], capture_output=True, text=True)
    return set(listed.stdout.split())


def test_pieces_fall_as_the_framework_cuts_them():
    whole = np.arange(35).reshape(5, 7)
    for count in (2, 3, 4, 6):
        ours = [whole[piece] for piece in Sharding((count,), [(0,)]).pieces(0, whole.shape)]
        theirs = torch.tensor(whole).chunk(count)
        assert [x.tolist() for x in ours if x.size] == [x.tolist() for x in theirs]


@pytest.mark.parametrize("count", [2, 4])
def test_a_port_that_sums_over_its_shards_passes_every_case(count):
    found = judged(port_of(torch_shards.Lars, ranks=count), *CHECKS)
    others = [x for x in found.cases if x.mode == "loop" and x.outcome.value != "passed"]
    assert [(x.check, x.outcome.value) for x in others] == [("own_collectives", "skipped")]
    assert any("grid" in case.axes for case in found.cases) == (count == 4)


def test_the_ranks_switch_on_a_rules_own_options():
    report = optconform.check(torch.optim.SGD, "sgd", ranks=2, select="sharded_steps -rows-")
    ran = {case["id"]: case["outcome"] for case in report.to_dict()["ports"][0]["cases"]}
    assert ran["sharded_steps[SGD/sgd-nesterov-rows-dense-float32-loop]"] == "passed"
    assert report.verdict == "conforms"


def test_adamw_conforms_and_leaves_no_process():
    before = children()
    report = optconform.check(torch.optim.AdamW, "adamw", ranks=2, select="sharded_")
    assert (report.verdict, report.skipped) == ("conforms", {})
    assert "Verdict: conforms on 2 ranks: " in str(report)
    assert children() == before


def test_muons_own_rounding_is_no_fault():
    report = optconform.check(torch.optim.Muon, "muon", ranks=2, select="sharded_resume")
    assert (report.verdict, report.skipped) == ("conforms", {})


@pytest.mark.slow
def test_ranks_that_cannot_be_forked_are_started_anew(monkeypatch):
    port = port_of(torch_shards.NormsOfItsOwnShard)
    monkeypatch.setattr(port.api.team_class, "can_fork", lambda device: False)
    (finding,) = judged(port, "sharded_model").findings
    assert torch_shards.OWN_SHARD in finding.cause


@pytest.mark.parametrize(
    ("cls", "count"),
    [
        (torch_shards.SharesOutItsWeights, 2),
        (torch_shards.AveragesGradients, 3),
        (torch_shards.SumsGradients, 2),
        (torch_shards.GathersWeights, 2),
    ],
)
def test_an_optimizer_that_distributes_itself_has_no_fault(cls, count):
    found = judged(port_of(cls, ranks=count), *CHECKS)
    outcomes = {x.check: x.outcome.value for x in found.cases if x.mode == "loop"}
    assert (outcomes["own_collectives"], outcomes["partitioned_state"]) == ("passed", "skipped")
    assert found.figures == {"reduces_gradients": "Gradients" in cls.__name__}
    assert (found.verdict.value, [x for x in found.findings if x.level != "hazard"]) == (
        "consistent",
        [],
    )


@pytest.mark.slow
def test_one_that_needs_a_group_gets_one_for_its_plain_steps(run):
    check = "optconform", "check", f"{PORTS}:NeedsAGroup", "--rule=none", "-n0", "-k", "collectives"
    assert "pass --ranks 2" in run(*check, PYTHONPATH=str(commands.ROOT)).text
    assert run(*check, "--ranks=2", PYTHONPATH=str(commands.ROOT)).returncode == 0


def test_gradients_that_are_sent_in_16_bits_are_a_hazard():
    found = judged(port_of(torch_shards.SendsBfloat16), "whole_on_each_rank", "own_collectives")
    assert [(x.level, len(x.cases)) for x in found.findings] == [("hazard", 2)]


def test_all_ranks_leave_a_group_together_as_nccl_needs(monkeypatch):
    destroy = torch.distributed.destroy_process_group

    def as_nccl():
        torch.distributed.barrier()
        destroy()

    monkeypatch.setattr(torch.distributed, "destroy_process_group", as_nccl)
    found = judged(port_of(torch_shards.Lars, timeout=10), "sharded_resume")
    assert [x.outcome.value for x in found.cases] == ["passed", "passed"]


@pytest.mark.parametrize(
    ("hardware", "counts"),
    [(Hardware(None, 2), [3, 1]), (Hardware("cuda", 2), [1]), (Hardware("cuda", 4), [3, 1])],
)
def test_no_case_needs_more_cards_than_ranks(hardware, counts):
    port = dataclasses.replace(port_of(torch_shards.Lars), hardware=hardware)
    plans = plans_of(catalogue.CHECKS["sharded_resume"], port)
    assert [x.extras["resumed"] for x in plans] == [f"on_{count}" for count in counts]


def test_windows_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(optconform.TargetError, match="this is Windows"):
        optconform.check(torch.optim.SGD, ranks=2)


def test_one_wrong_norm_is_one_finding():
    (finding,) = judged(port_of(torch_shards.NormsOfItsOwnShard), *CHECKS).findings
    assert checks_in(finding) == ["sharded_steps", "sharded_model", "sharded_resume"]


@pytest.mark.parametrize(
    ("cls", "check", "headline"),
    [
        (
            torch_shards.RaisesOnTheSecondRank,
            "sharded_resume",
            "`step` raised IndexError on rank 1",
        ),
        (torch_shards.HangsOnTheSecondRank, "sharded_resume", "a rank hung"),
    ],
)
@pytest.mark.slow
def test_a_rank_that_breaks_down_is_one_finding(cls, check, headline):
    before = children()
    (finding,) = judged(port_of(cls, timeout=5), check).findings
    assert (finding.level, finding.headline, len(finding.cases)) == ("fault", headline, 2)
    assert children() == before


def test_the_case_after_a_hang_starts_clean():
    port = port_of(torch_shards.HangsOnTheSecondRank, timeout=5)
    found = judged(port, "sharded_model", "whole_on_each_rank")
    assert [case.outcome.value for case in found.cases] == ["failed", "passed"]


def test_a_port_that_takes_no_shards_is_not_judged():
    report = optconform.check(
        torch_shards.RefusesShards, "none", ranks=2, select="replicated_weights"
    )
    assert report.verdict == "not judged"
    report = optconform.check(torch_shards.RefusesShards, "none", ranks=2, select="sharded_model")
    assert "--ranks asks for (not offered: these shards (TypeError: no shards))" in str(report)
    mark = optconform.parametrize_with_checks([torch_shards.RefusesShards], "none", ranks=2)
    with pytest.raises(pytest.fail.Exception, match="no case ran that --ranks asks for"):
        mark.args[1][-1].run()


@pytest.mark.parametrize("count", [0, 1, 2.5, 1000])
def test_a_bad_number_of_ranks_is_an_error(count):
    with pytest.raises(optconform.TargetError, match="from 2 to 16"):
        optconform.check(torch.optim.SGD, ranks=count)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_rank_behind(tmp_path, signal_number):
    options = ["--rule=none", "--ranks=2", "-n0", "-k", "sharded_model"]
    process = subprocess.Popen(
        [sys.executable, "-m", "optconform", "check", f"{PORTS}:HangsOnTheSecondRank", *options],
        cwd=commands.ROOT,
        env=commands.environment(OPTCONFORM_MARKER=str(tmp_path / "hanging.pid")),
        stdout=subprocess.DEVNULL,
        preexec_fn=commands.heed_interrupts,
    )
    commands.assert_leaves_nothing_behind(process, signal_number, tmp_path)
