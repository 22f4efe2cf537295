"""With fused=True, a weight or gradient that is not contiguous gets other elements' steps.

Found by: layouts, combinations, resume_in_another_layout
In: adam, amsgrad, adamw, sgd, adagrad
"""

import torch


def step(cls, fused):
    x = torch.nn.Parameter(torch.zeros(2, 3).t())
    x.grad = torch.tensor([[1.0, -1.0]] * 3)
    cls([x], lr=1.0, fused=fused).step()
    return x.detach().round().tolist()


classes = torch.optim.AdamW, torch.optim.Adam, torch.optim.SGD, torch.optim.Adagrad
is_wrong = all(step(cls, True) != step(cls, False) for cls in classes)
fused, plain = step(classes[0], True), step(classes[0], False)
print("reproduced" if is_wrong else "mended", f"(fused: {fused}, otherwise: {plain})")
