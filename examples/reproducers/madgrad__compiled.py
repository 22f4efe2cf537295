"""Under `torch.compile`, the weights lose their values. The cause may lie in the compiler.

Found by: compiled_step
"""

import torch
from madgrad import MADGRAD


def end(is_compiled):
    torch.compiler.reset()
    x = torch.nn.Parameter(torch.tensor([-2.0, 3.0]))
    optimizer = MADGRAD([x])
    x.grad = torch.ones(2)
    (torch.compile(optimizer.step, backend="aot_eager") if is_compiled else optimizer.step)()
    return x.detach()


gap = (end(True) - end(False)).abs().max().item()
print("reproduced" if gap > 1 else "fixed", gap)
