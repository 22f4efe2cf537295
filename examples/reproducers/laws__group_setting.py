"""A setting stands in each group, but the step reads the constructor's value.

Found by: setting_in_a_group
In: pytorch_optimizer.AdaFactor, pytorch_optimizer.ApolloDQN, pytorch_optimizer.CAME
"""

import torch
from pytorch_optimizer import CAME, AdaFactor, ApolloDQN


def end(cls, setting, in_group):
    x = torch.nn.Parameter(torch.ones(2, 2))
    optimizer = cls([{"params": [x], **setting}]) if in_group else cls([x], **setting)
    x.grad = torch.tensor([[0.01, 0.02], [0.05, -0.01]])
    optimizer.step()
    return x


settings = {AdaFactor: {"eps1": 1e-3}, ApolloDQN: {"lr": 0.005}, CAME: {"eps1": 1e-3}}
differ = [not torch.equal(end(*each, True), end(*each, False)) for each in settings.items()]
print("reproduced" if all(differ) else "fixed", differ)
