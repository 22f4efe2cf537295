"""After `add_param_group`, the next step raises.

Found by: added_group
In: pytorch_optimizer.AdaBound, timm.Adahessian
"""

import torch
from pytorch_optimizer import AdaBound
from timm.optim import Adahessian


def raises(cls, is_added):
    x, y = (torch.nn.Parameter(torch.ones(2)) for _ in range(2))
    optimizer = cls([x] if is_added else [x, y])
    if is_added:
        optimizer.add_param_group({"params": [y]})
    (x**2 + y**2).sum().backward(create_graph=True)
    try:
        optimizer.step()
    except (AttributeError, IndexError):
        return True
    return False


broken = [raises(cls, True) and not raises(cls, False) for cls in (AdaBound, Adahessian)]
print("reproduced" if all(broken) else "fixed", broken)
