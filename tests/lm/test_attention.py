import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.lm.fast.attention import TreeAttention
from agentrl_lab.lm.fast.packing import plant

ROWS = st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=30), min_size=1, max_size=8)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
@given(ROWS, st.integers(1, 20), st.integers(1, 4))
def test_skipping_unseen_keys_changes_no_result_or_gradient(dtype, tolerance, rows, block, stride):
    torch.manual_seed(0)
    (tree,) = plant(rows)
    count = len(tree.ids)
    sees = torch.zeros(count, count, dtype=torch.bool)
    for path in tree.paths.values():
        for place, token in enumerate(path):
            sees[token, path[: place + 1]] = True
    wanted, ends = torch.arange(0, count, stride), torch.arange(count) + sees.sum(dim=0)
    inputs = [torch.randn(count, heads, 8).to(dtype).requires_grad_() for heads in (4, 2, 2)]
    queries, keys, values = (each.float().transpose(0, 1) for each in inputs)
    scores = 0.3 * queries @ keys.repeat_interleave(2, dim=0).mT
    weights = scores.masked_fill(~sees, -torch.inf).softmax(dim=-1)
    expected = (weights @ values.repeat_interleave(2, dim=0)).transpose(0, 1).flatten(1)[wanted]

    found = TreeAttention(wanted, ends, block, like=inputs[0])(*inputs, 0.3).float()

    assert (found - expected).norm() < tolerance * expected.norm()
    incoming = torch.randn_like(expected)
    ours, right = (
        torch.cat([each.float().flatten() for each in torch.autograd.grad(out, inputs, incoming)])
        for out in (found, expected)
    )
    assert (ours - right).norm() < tolerance * right.norm()
