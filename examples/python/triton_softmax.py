"""Softmax in Triton. Run it with `python -m tilec.triton triton_softmax.py`.

It needs PyTorch. With no GPU it runs on the interpreter.
"""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x_ptr, y_ptr, stride, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * stride + columns
    x = tl.load(x_ptr + offsets, mask=columns < n, other=-float("inf"))
    weights = tl.exp(x - tl.max(x, axis=0))
    tl.store(y_ptr + offsets, weights / tl.sum(weights, axis=0), mask=columns < n)


x = torch.randn(256, 1000, device=triton.runtime.driver.active.get_active_torch_device())
y = torch.empty_like(x)
softmax[(len(x),)](x, y, x.stride(0), x.shape[1], BLOCK=triton.next_power_of_2(x.shape[1]))
print("close to PyTorch's:", torch.allclose(y, x.softmax(1)))
