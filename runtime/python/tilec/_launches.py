"""What must go before and after a launch, so that the arrays' owners stay right about them.

The extension calls these only for a launch that needs them: see `Description`.
"""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilec import _native
from tilec._arrays import View
from tilec._device import DeviceArray

WRITTEN = ("mut", "result")
ITEM_KINDS = {"list": "input", "mut list": "mut"}


class Argument(NamedTuple):
    name: str
    kind: str
    value: Any


def unviewed(value: Any) -> Any:
    return unviewed(value.array) if isinstance(value, View | _native.Span) else value


def arguments_of(kernel: Any, values: Sequence[Any]) -> list[Argument]:
    """Each array of a list counts as an argument."""
    arguments = []
    for p, value in zip(kernel.signature.parameters, values, strict=True):
        if kind := ITEM_KINDS.get(p.kind):
            items = enumerate(value or ())
            arguments += [Argument(f"{p.name}[{i}]", kind, unviewed(x)) for i, x in items]
        else:
            arguments.append(Argument(p.name, p.kind, unviewed(value)))
    return arguments


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def of_kinds(arguments: Sequence[Argument], *kinds: str) -> list[tuple[str, Any]]:
    return [(name, value) for name, kind, value in arguments if kind in kinds]


def before_launch(kernel: Any, values: Sequence[Any], like: Any, device: int, stream: int) -> None:
    """The results that the call will allocate are None."""
    arguments = arguments_of(kernel, values)
    tensors = [each for each in arguments if is_tensor(each.value)]
    if tensors or is_tensor(unviewed(like)):
        from tilec import _tensors

        arrays, scalars = of_kinds(tensors, "input", *WRITTEN), of_kinds(tensors, "scalar")
        _tensors.check_arrays(kernel.name, arrays)
        if not kernel._evades_autograd:
            _tensors.before_call(kernel.name, [*arrays, *scalars], of_kinds(tensors, *WRITTEN))
    if own := [each for each in arguments if isinstance(each.value, DeviceArray)]:
        marks = {
            mark for _, kind, array in own for mark in array._work.ahead_of(stream, kind in WRITTEN)
        }
        if stream:
            marks.add(_native.mark_stream(device, 0))
        for mark in marks:
            _native.wait_for_mark(device, stream, mark)


def after_launch(kernel: Any, values: Sequence[Any], device: int, stream: int) -> None:
    arguments = arguments_of(kernel, values)
    if own := [each for each in arguments if isinstance(each.value, DeviceArray)]:
        mark = _native.mark_stream(device, stream) if stream else None
        for _, kind, array in own:
            array._work.add(stream, kind in WRITTEN, mark)
    tensors = [each for each in arguments if is_tensor(each.value)]
    if tensors:
        from tilec import _tensors

        named, written = [(name, x) for name, _, x in tensors], of_kinds(tensors, *WRITTEN)
        if kernel._evades_autograd:
            _tensors.after_foreign_launch(written)
        else:
            _tensors.after_call(kernel.name, named, written)


def hold_memory(borrowed: Sequence[tuple[Any, int]], device: int, stream: int, given: Any) -> None:
    """Keeps the owners of arrays, each with a stream of its own, from reusing them too early."""
    torch = sys.modules.get("torch")
    # PyTorch uses a recorded stream again when the tensor is freed, and only its own last so long.
    can_record = torch is not None and type(given) is torch.cuda.Stream
    waiting = set()
    for array, own_stream in borrowed:
        if can_record and is_tensor(array):
            array.record_stream(given)
        else:
            waiting.add(own_stream)
    mark = _native.mark_stream(device, stream) if waiting else None
    for own_stream in waiting:
        _native.wait_for_mark(device, own_stream, mark)
