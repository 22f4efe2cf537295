"""Schedule-free AdamW adds 1e-15 under its root, so no `eps` below 3e-8 takes effect.

Its default `eps` is 1e-8.

Found by: default_settings, ends_of_the_range
In: schedulefreeadamw
"""

import torch
from pytorch_optimizer import ScheduleFreeAdamW

x = torch.nn.Parameter(torch.zeros(1))
x.grad = torch.full((1,), 1e-8)
ScheduleFreeAdamW([x], lr=1.0).step()
# g / (|g| + eps) is a half.
print("reproduced" if abs(x.item() + 0.5) > 0.1 else "fixed", f"({x.item():.3g}, and not -0.5)")
