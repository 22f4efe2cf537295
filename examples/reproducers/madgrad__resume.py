"""A load casts float32 state to the weights' float16, so the resumed run goes astray.

Found by: resume_in_other_dtypes
"""

import copy

import torch
from madgrad import MADGRAD


def end(resume):
    x = torch.nn.Parameter(torch.zeros(2, 2, dtype=torch.float16))
    optimizer = MADGRAD([x], lr=0.01)
    for step in range(2):
        if resume and step:
            saved, optimizer = copy.deepcopy(optimizer.state_dict()), MADGRAD([x], lr=0.01)
            optimizer.load_state_dict(saved)
        x.grad = torch.full_like(x, 1e-3)
        optimizer.step()
    return x[0, 0].item()


resumed, unbroken = end(True), end(False)
print("reproduced" if resumed != unbroken else "fixed", resumed, unbroken)
