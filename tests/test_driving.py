"""How a PyTorch optimizer is driven: its layouts, modes, threads and compiler."""

import torch

from tests.ports.lawful import Squash
from tests.verdicts import judged, port_of


def counted(cls, count):
    """The class, with each of its steps told to `count`."""

    class Counted(cls):
        def step(self, closure=None):
            count(self)
            return super().step(closure)

    return port_of(Counted, None)


class WrongIfSliced(Squash):
    def move(self, p, update, h):
        super().move(p, update * (1 + (p.stride(-1) == 2 and p.ndim == 1)), h)


def test_a_layout_that_goes_wrong_does_not_pass_on_anothers_twin():
    cases = judged(port_of(WrongIfSliced, None), "layouts").cases
    assert {case.axes[0] for case in cases if case.problem} == {"sliced_weights"}


def test_a_mode_that_a_class_lacks_is_listed_once():
    cases = judged(port_of(Squash, None), "dense_updates", "checkpoint_resume").cases
    lacking = [(case.check, case.reason) for case in cases if case.mode == "fused"]
    assert set(lacking) == {("dense_updates", "not offered: fused")}


def test_only_slight_weights_are_stepped_on_one_thread():
    seen, threads = set(), torch.get_num_threads()
    port = counted(Squash, lambda _: seen.add(torch.get_num_threads()))
    seen.clear()
    judged(port, "downhill")
    assert (seen, torch.get_num_threads()) == ({1}, threads)
    seen.clear()
    judged(port, "equal_seeds")
    assert seen == {1, threads}


def test_a_ports_own_compiling_is_off_only_while_it_is_driven():
    is_compiled = torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")
    seen = set()
    port = counted(Squash, lambda _: seen.add(is_compiled(torch.zeros(())).item()))
    judged(port, "checkpoint_resume", "two_optimizers")
    assert seen == {0}
    assert is_compiled(torch.zeros(())).item() == 1


def test_a_compiled_graph_also_serves_the_later_steps():
    class WrongLateIfCompiled(torch.optim.Optimizer):
        def __init__(self, params, lr=0.01):
            super().__init__(params, {"lr": lr})

        @torch.no_grad()
        def step(self, closure=None):
            for p in self.param_groups[0]["params"]:
                count = self.state[p].setdefault("count", torch.zeros(())).add_(1)
                p.sub_(p.grad * (1 + (count > 4) * torch.compiler.is_compiling()))

    (case,) = judged(port_of(WrongLateIfCompiled, None), "compiled_step").cases
    assert case.problem.place.startswith("step 5,")
