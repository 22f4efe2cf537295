"""The first group's learning rate serves all groups, so freezing that group freezes the others.

Found by: rate_zero
In: pytorch_optimizer.DAdaptAdaGrad, pytorch_optimizer.DAdaptAdam, pytorch_optimizer.DAdaptAdan,
pytorch_optimizer.DAdaptLion, pytorch_optimizer.DAdaptSGD, pytorch_optimizer.Prodigy,
dadaptation.DAdaptAdaGrad, dadaptation.DAdaptAdan
"""

import dadaptation
import pytorch_optimizer
import torch


def moves(cls, first_rate):
    x, y = (torch.nn.Parameter(torch.zeros(2)) for _ in range(2))
    optimizer = cls([{"params": [x], "lr": first_rate}, {"params": [y], "lr": 1.0}])
    for _ in range(5):
        x.grad, y.grad = torch.ones(2), torch.ones(2)
        optimizer.step()
    return bool(y.any())


names = ["DAdaptAdaGrad", "DAdaptAdam", "DAdaptAdan", "DAdaptLion", "DAdaptSGD", "Prodigy"]
classes = [getattr(pytorch_optimizer, name) for name in names]
classes += [dadaptation.DAdaptAdaGrad, dadaptation.DAdaptAdan]
frozen = [moves(cls, 1.0) and not moves(cls, 0.0) for cls in classes]
print("reproduced" if all(frozen) else "fixed", frozen)
