"""RAdam caches its step size by step number alone, so one group's settings serve the others.

Found by: rate_zero, multipliers, multipliers_with_decay, multipliers_on_a_schedule,
settings_by_group, event_pairs, event_sequences
"""

import torch
from torch_optimizer import RAdam

x, y = (torch.nn.Parameter(torch.zeros(1)) for _ in range(2))
x.grad, y.grad = torch.ones(1), torch.ones(1)
RAdam([{"params": [x], "lr": 1.0}, {"params": [y], "lr": 0.25}]).step()
print("reproduced" if y.item() != -0.25 else "fixed", f"(at a rate of 0.25 it moves {y.item()})")
