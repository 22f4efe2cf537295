"""With fused=True on a CPU, a weight that is a strided slice gets other elements' steps.

So does one whose gradient was assigned, or whose state was loaded, with other strides than its own.
A transposed or channels-last weight with autograd's own gradient is right.

Found by: layouts, combinations, resume_in_another_layout
In: adam, amsgrad, adamw, sgd, adagrad
"""

import functools

import torch

SLOPES = torch.tensor([[1.0, -2.0], [3.0, -4.0], [-5.0, 6.0]])


def trained(cls, fused, how):
    storage = torch.zeros(3, 4)[:, ::2] if how == "slice" else torch.zeros(2, 3).t()
    x = torch.nn.Parameter(storage)
    optimizer = cls([x], lr=1.0, fused=fused)
    for step in range(2):
        if how == "loaded" and step:
            x, saved = torch.nn.Parameter(x.detach().contiguous()), optimizer.state_dict()
            optimizer = cls([x], lr=1.0, fused=fused)
            optimizer.load_state_dict(saved)
        optimizer.zero_grad()
        (x * SLOPES).sum().backward()
        if how == "assigned":
            x.grad = SLOPES.clone()
        optimizer.step()
    return x.detach()


sgd = functools.partial(torch.optim.SGD, momentum=0.5)
classes = torch.optim.AdamW, torch.optim.Adam, torch.optim.Adagrad, sgd
wrong = {
    how: sum(not trained(cls, True, how).allclose(trained(cls, False, how)) for cls in classes)
    for how in ("slice", "assigned", "loaded", "transposed")
}
is_as_stated = list(wrong.values()) == [4, 4, 4, 0]
print("reproduced" if is_as_stated else "fixed", f"(wrong classes, of 4: {wrong})")
