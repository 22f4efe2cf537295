"""On a CPU, 8-bit Lion moves an element that never had a gradient, by a full step each time.

Found by: packed_idle_elements
In: lion
"""

import bitsandbytes
import torch


def steps_of_an_idle_element(cls):
    x = torch.nn.Parameter(torch.zeros(4096))
    optimizer = cls([x], lr=1e-4)
    for _ in range(10):
        x.grad = torch.ones(4096)
        x.grad[1] = 0
        optimizer.step()
    return round(abs(x[1].item()) / 1e-4)


packed, whole = map(
    steps_of_an_idle_element, [bitsandbytes.optim.Lion8bit, bitsandbytes.optim.Lion]
)
print("reproduced" if packed > whole else "fixed", f"(8 bits: {packed} steps, 32 bits: {whole})")
