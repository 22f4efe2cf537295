"""Adam as one Triton kernel, for float32. docs/devices.md has the command that checks it.

Without a GPU, TRITON_INTERPRET=1 runs the kernel on the CPU.
"""

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def adam_kernel(weights, gradients, means, squares, scalars, size, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    inside = at < size
    rate, beta1, beta2 = tl.load(scalars), tl.load(scalars + 1), tl.load(scalars + 2)
    epsilon, bias1, bias2 = tl.load(scalars + 3), tl.load(scalars + 4), tl.load(scalars + 5)
    g = tl.load(gradients + at, inside)
    m = beta1 * tl.load(means + at, inside) + (1 - beta1) * g
    v = beta2 * tl.load(squares + at, inside) + (1 - beta2) * g * g
    step = tl.div_rn(rate * m, bias1 * (tl.sqrt_rn(tl.div_rn(v, bias2)) + epsilon))
    tl.store(means + at, m, inside)
    tl.store(squares + at, v, inside)
    tl.store(weights + at, tl.load(weights + at, inside) - step, inside)


class TritonAdam(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps})

    @torch.no_grad()
    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        work = [(p, group) for group in self.param_groups for p in group["params"]]
        work = [(p, group) for p, group in work if p.grad is not None]
        if any(p.grad.is_sparse or p.dtype != torch.float32 for p, _ in work):
            raise TypeError("TritonAdam takes only dense float32 gradients")
        for p, group in work:
            self._update(p, group)
        return loss

    def _update(self, p, group):
        state, (beta1, beta2) = self.state[p], group["betas"]
        if not state:
            state.update(step=0, m=p.new_zeros(p.numel()), v=p.new_zeros(p.numel()))
        state["step"] += 1
        biases = [1 - beta ** state["step"] for beta in (beta1, beta2)]
        scalars = p.new_tensor([float(group["lr"]), beta1, beta2, group["eps"], *biases])
        # The kernel knows nothing of strides.
        weights, gradients = p.contiguous(), p.grad.contiguous()
        grid = (triton.cdiv(p.numel(), BLOCK),)
        adam_kernel[grid](weights, gradients, state["m"], state["v"], scalars, p.numel(), BLOCK)
        if weights is not p:
            p.copy_(weights)
