"""The closure is called with autograd off, so its `backward()` raises.

Found by: closure
In: dadaptation.DAdaptAdan
"""

import torch
from dadaptation import DAdaptAdan

x = torch.nn.Parameter(torch.ones(1))
try:
    DAdaptAdan([x]).step(lambda: (x**2).sum().backward())
    print("fixed")
except RuntimeError as error:
    print("reproduced", repr(error))
