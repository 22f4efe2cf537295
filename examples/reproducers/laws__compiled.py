"""Under `torch.compile`, the weights lose their values. The cause may lie in the compiler.

Found by: compiled_step
In: madgrad.MADGRAD, madgrad.MirrorMADGRAD
"""

import torch
from madgrad import MADGRAD, MirrorMADGRAD


def end(cls, is_compiled):
    torch.compiler.reset()
    x = torch.nn.Parameter(torch.tensor([-2.0, 3.0]))
    optimizer = cls([x])
    x.grad = torch.ones(2)
    (torch.compile(optimizer.step, backend="aot_eager") if is_compiled else optimizer.step)()
    return x.detach()


gaps = [(end(cls, True) - end(cls, False)).abs().max().item() for cls in (MADGRAD, MirrorMADGRAD)]
print("reproduced" if min(gaps) > 1 else "mended", gaps)
