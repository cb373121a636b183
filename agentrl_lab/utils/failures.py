"""Recognise a full disk or full memory, whichever library met it and whatever it raised."""

import errno
import re

import torch

# safetensors and tokenizers write from Rust, and pass on only the system's words and number.
FULL_DISK = re.compile(r"No space left on device|quota exceeded|os error (28|112)\)", re.IGNORECASE)
# Only CUDA has an error type for it. The CPU and MPS raise a plain RuntimeError.
FULL_MEMORY = re.compile(r"out of memory|DefaultCPUAllocator|Cannot allocate memory")


def causes(error: BaseException | None) -> list[BaseException]:
    """An error, then the one that led to it, and so on."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def type_names(error: BaseException) -> set[str]:
    """Of an error, its causes and their base classes. A name needs no import of its library."""
    return {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}


def is_full_disk(error: BaseException) -> bool:
    """`torch.save` hides the system's error behind one of its own, so look at the causes too."""
    return any(
        getattr(cause, "errno", None) == errno.ENOSPC or FULL_DISK.search(str(cause))
        for cause in causes(error)
    )


def is_out_of_memory(error: BaseException) -> bool:
    by_type = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return by_type or (isinstance(error, RuntimeError) and bool(FULL_MEMORY.search(str(error))))
