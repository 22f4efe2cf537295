"""With float16 weights, the first step after `load_state_dict` raises.

Found by: resume_in_other_dtypes
In: pytorch_optimizer.Kron
"""

import copy

import torch
from pytorch_optimizer import Kron


def raises(is_resumed):
    x = torch.nn.Parameter(torch.ones(8, 4, dtype=torch.float16))
    x.grad, optimizer = torch.randn_like(x), Kron([x])
    optimizer.step()
    if is_resumed:
        saved, optimizer = copy.deepcopy(optimizer.state_dict()), Kron([x])
        optimizer.load_state_dict(saved)
    try:
        optimizer.step()
    except RuntimeError:
        return True
    return False


print("reproduced" if raises(True) and not raises(False) else "fixed")
