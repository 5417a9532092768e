"""What programs ask of Triton on the host, apart from kernels."""

import dataclasses
import sys
from typing import Any, NamedTuple

from tilec import _device

WARP_SIZE = 32
REGISTERS_FOR_A_BLOCK = 65536  # on every GPU that tilec supports


def next_power_of_2(n: Any) -> int:
    """By comparisons, so that one graph of torch.compile serves all sizes with that result."""
    power = 1
    while power < n:
        power *= 2
    return power if n > 0 else 0


def set_allocator(allocator: Any) -> None:
    """No kernel of tilec's needs memory from its caller."""


@dataclasses.dataclass
class TensorDescriptor:
    """An argument that a kernel reads and writes a block at a time."""

    base: Any
    shape: list[int]
    strides: list[int]
    block_shape: list[int]
    padding: str = "zero"

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: list[int], padding: str = "zero"
    ) -> "TensorDescriptor":
        return TensorDescriptor(
            tensor, list(tensor.shape), list(tensor.stride()), block_shape, padding
        )


class TensorWrapper:
    """A tensor whose bits stand for another type of the same size."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base, self.dtype = base, dtype

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "base"), name)  # a copy has none at first


def reinterpret(tensor: Any, dtype: Any) -> TensorWrapper:
    return TensorWrapper(tensor.base if isinstance(tensor, TensorWrapper) else tensor, dtype)


class GPUTarget(NamedTuple):
    backend: str
    arch: int
    warp_size: int


class Driver:
    """`triton.runtime.driver.active`. With no GPU, the interpreter is its one processor."""

    @property
    def utils(self) -> "Driver":
        return self

    def get_current_device(self) -> int:
        torch = sys.modules.get("torch")
        return int(torch.cuda.current_device()) if torch and torch.cuda.is_available() else 0

    def get_current_stream(self, device: int | None = None) -> int:
        return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)

    def get_current_target(self) -> GPUTarget:
        gpus = _device.devices()
        return (
            GPUTarget("cuda", gpus[self.get_current_device()].capability, WARP_SIZE)
            if gpus
            else GPUTarget("cpu", 0, WARP_SIZE)
        )

    def get_active_torch_device(self) -> Any:
        import torch

        return (
            torch.device("cuda", self.get_current_device())
            if _device.devices()
            else torch.device("cpu")
        )

    def get_device_interface(self) -> Any:
        return sys.modules["torch"].cuda

    def get_device_properties(self, device: int | None) -> dict[str, int]:
        gpus = _device.devices()
        return {
            "multiprocessor_count": gpus[device or 0].multiprocessors if gpus else 1,
            "max_shared_mem": gpus[device or 0].shared_bytes if gpus else sys.maxsize,
            "max_num_regs": REGISTERS_FOR_A_BLOCK,
            "warpSize": WARP_SIZE,
        }
