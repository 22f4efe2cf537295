"""With rectify, which is on by default, AdaBelief ignores amsgrad.

Found by: event_sequences, combinations
In: adabelief
"""

import timm.optim
import torch


def weight(**arguments):
    x = torch.nn.Parameter(torch.zeros(1))
    optimizer = timm.optim.AdaBelief([x], lr=1.0, betas=(0.5, 0.9), **arguments)
    for gradient in [100.0] + [1.0] * 30:
        x.grad = torch.tensor([gradient])
        optimizer.step()
    return x.item()


ignored = {on: weight(rectify=on, amsgrad=True) == weight(rectify=on) for on in (True, False)}
print("reproduced" if ignored[True] else "fixed", f"(ignored, by rectify: {ignored})")
