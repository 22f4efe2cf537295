"""PyTorch's optimizers that have fused kernels. `lazy` stands in for a GPU where there is none."""

import torch
import torch._lazy.ts_backend

torch._lazy.ts_backend.init()

FUSED = [torch.optim.AdamW, torch.optim.Adam, torch.optim.SGD, torch.optim.Adagrad]
