"""A CUDA device on a machine that has none: CPU storages are tagged, and CUDA's rules enforced.

It checks where tensors are placed. It runs no CUDA kernel, and does not see the backward pass.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad"}
INDEXING = {"__getitem__", "__setitem__"}


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_tagged", False)


def tagged(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().is_tagged = True
    return result


def is_cuda(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


class FakeCuda(TorchFunctionMode):
    """`calls` holds the name and keyword arguments of each distinct operation on the device."""

    def __init__(self):
        super().__init__()
        self.calls = set()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, *args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        wanted = any(map(on_gpu, tensors))
        if kwargs.get("device") is not None:
            if wanted := is_cuda(kwargs["device"]):
                kwargs["device"] = "cpu"
        elif wanted and name not in MAY_MIX:
            self._check(name, args, tensors)
        if wanted and kwargs.get("generator"):
            raise RuntimeError(f"{name}: a CPU generator cannot draw on cuda")
        if not wanted or name in MAY_MIX:
            return func(*args, **kwargs)
        self.calls.add((name, frozenset(key for key, value in kwargs.items() if value is True)))
        result = func(*args, **kwargs)
        # As in torch.as_tensor(x, device="cuda"), which must leave x where it is.
        is_input = any(result is tensor and not on_gpu(tensor) for tensor in tensors)
        return tagged(result.clone() if is_input else result)

    def _check(self, name, args, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("a cuda tensor cannot be converted to numpy")
        if name in INDEXING and on_gpu(args[0]):  # the indices may be on the CPU
            is_basic = not any(isinstance(i, Tensor | list) for i in tree_leaves(args[1]))
            tensors = [] if is_basic else [value for value in args[2:] if isinstance(value, Tensor)]
        if any(tensor.dim() and not on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name}: found tensors on two devices, cuda and cpu")

    def _attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if not on_gpu(tensor):
            return value
        return {"device": CUDA, "is_cuda": True, "is_cpu": False}.get(name, tagged(value))

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            device, dtype = CUDA if on_gpu(args[0]) else "cpu", args[0].dtype
        elif name == "to":
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        else:
            device, dtype = name, None
        wanted = on_gpu(tensor) if device is None else is_cuda(device)
        copy = copy or wanted != on_gpu(tensor)
        result = tensor.to("cpu" if wanted else device, dtype, copy=copy)
        return tagged(result) if wanted else result
