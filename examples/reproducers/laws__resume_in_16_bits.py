"""A load casts float32 state to the weights' float16, so the resumed run departs or raises.

Found by: resume_in_other_dtypes
In: madgrad.MADGRAD, madgrad.MirrorMADGRAD, pytorch_optimizer.Kron
"""

import copy

import torch
from madgrad import MADGRAD, MirrorMADGRAD
from pytorch_optimizer import Kron


def end(cls, resume):
    torch.manual_seed(0)
    x = torch.nn.Parameter(torch.zeros(2, 2, dtype=torch.float16))
    optimizer = cls([x], lr=0.01)
    for step in range(2):
        if resume and step:
            saved, optimizer = copy.deepcopy(optimizer.state_dict()), cls([x], lr=0.01)
            optimizer.load_state_dict(saved)
        x.grad = torch.full_like(x, 1e-3)
        try:
            optimizer.step()
        except RuntimeError:
            return "raises"
    return x[0, 0].item()


ends = [(end(cls, True), end(cls, False)) for cls in (MADGRAD, MirrorMADGRAD, Kron)]
print("reproduced" if all(resumed != unbroken for resumed, unbroken in ends) else "mended", ends)
