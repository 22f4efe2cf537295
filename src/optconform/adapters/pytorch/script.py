"""The PyTorch part of a stand-alone script."""

_SCRIPT = """\
def train(steps{more}):
    params = [torch.nn.Parameter(torch.tensor(x, dtype=torch.{dtype})) for x in steps[0][0]]
    optimizer = {optimizer}
    for weights, gradients in steps:
        for p, x, g in zip(params, weights, gradients):
            with torch.no_grad():
                p.copy_(torch.tensor(x, dtype=p.dtype))
            if isinstance(g, tuple):
                p.grad = torch.sparse_coo_tensor([g[0]], g[1], p.shape, dtype=p.dtype)
            else:
                p.grad = None if g is None else torch.tensor(g, dtype=p.dtype)
        optimizer.step()
    return [p.detach().double().numpy() for p in params]
"""


def train(optimizer: str, dtype: str) -> str:
    more = ", **options" * ("**options" in optimizer)
    return _SCRIPT.format(optimizer=optimizer, dtype=dtype, more=more)
