"""8-bit AdamW can store a second moment as zero and keep the first, and then takes a huge step.

Found by: packed_long_steps
In: adamw
"""

import torch
import torchao.optim

# Compiling gives the same step, and takes more than a minute.
torch.compiler.set_stance("force_eager")


def second_step(cls):
    x = torch.nn.Parameter(torch.zeros(4096))
    optimizer = cls([x], lr=1e-3, weight_decay=0)
    for small in (1e-4, 0):
        before, x.grad = x[1].item(), torch.ones(4096)
        x.grad[1] = small
        optimizer.step()
    return abs(x[1].item() - before) / 1e-3


packed, whole = second_step(torchao.optim.AdamW8bit), second_step(torch.optim.AdamW)
print("reproduced" if packed > 100 else "fixed", f"({packed:,.0f} times the rate, for {whole:.2f})")
