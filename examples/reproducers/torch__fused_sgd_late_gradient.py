"""With fused=True and momentum, SGD raises if one weight's first gradient comes late.

Found by: changing_variable_lists
In: sgd
"""

import torch

early, late = (torch.nn.Parameter(torch.zeros(2)) for _ in range(2))
optimizer = torch.optim.SGD([early, late], momentum=0.9, fused=True)
early.grad = torch.ones(2)
optimizer.step()
late.grad = torch.ones(2)
try:
    optimizer.step()
    print("fixed")
except TypeError as error:
    print(f"reproduced ({error})")
