"""RAdam keeps float32 state for float16 weights, and a load rounds that state to float16.

Found by: resume_in_other_dtypes
"""

import copy

import torch
from torch_optimizer import RAdam


def last_move(resume):
    x = torch.nn.Parameter(torch.zeros(1, dtype=torch.float16))
    optimizer = RAdam([x])
    for gradient in [1e-3] * 10 + [0.0]:
        if resume and not gradient:
            saved, optimizer = copy.deepcopy(optimizer.state_dict()), RAdam([x])
            optimizer.load_state_dict(saved)
        x.data.zero_()
        x.grad = torch.full_like(x, gradient)
        optimizer.step()
    return x.item()


resumed, unbroken = last_move(True), last_move(False)
print("reproduced" if resumed != unbroken else "fixed", f"({resumed:.3g}, not {unbroken:.3g})")
