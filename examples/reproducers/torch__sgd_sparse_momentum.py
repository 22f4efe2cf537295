"""After a sparse step on a CPU, SGD's momentum raises on a dense gradient, and in float16 on any.

Found by: sparse_updates, dense_and_sparse_together
In: sgd
"""

import torch


def raises(dtype, second):
    x = torch.nn.Parameter(torch.zeros(2, 2, dtype=dtype))
    optimizer = torch.optim.SGD([x], momentum=0.9)
    x.grad = torch.ones_like(x).to_sparse(1)
    optimizer.step()
    x.grad = second(x.grad)
    try:
        optimizer.step()
    except RuntimeError as error:
        return str(error)


errors = raises(torch.float32, torch.Tensor.to_dense), raises(torch.float16, torch.clone)
print("reproduced" if all(errors) else "fixed", errors)
