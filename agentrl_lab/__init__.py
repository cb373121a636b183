"""Reinforcement learning for language agents: a course, and the library that it builds."""

import os

# On Linux, PyTorch then asks for large tensors in pages of 2 MB, and waits far less for them.
# It reads this when it makes its first tensor.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
