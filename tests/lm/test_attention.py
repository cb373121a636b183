import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.lm.fast.attention import BLOCK, Mask, attend


@given(st.integers(1, 3 * BLOCK), st.integers(1, 3 * BLOCK), st.integers(0, 1000))
def test_skipping_unseen_keys_changes_no_result_or_gradient(n_queries, n_keys, seed):
    torch.manual_seed(seed)
    # Each query sees one key in the first row, and a band around another in the second.
    middles = torch.randint(n_keys, (2, n_queries, 1)).sort(dim=1).values
    sees = (torch.arange(n_keys) - middles).abs() <= torch.tensor([0, 9])[:, None, None]
    shapes = (4, n_queries), (2, n_keys), (2, n_keys)
    inputs = [torch.randn(2, *shape, 8).bfloat16().requires_grad_() for shape in shapes]
    queries, keys, values = (each.float() for each in inputs)
    scores = queries @ keys.repeat_interleave(2, dim=1).mT / 8**0.5
    weights = scores.masked_fill(~sees[:, None], -torch.inf).softmax(dim=-1)
    expected = (weights @ values.repeat_interleave(2, dim=1)).transpose(1, 2).flatten(2)

    found = attend(*inputs, Mask(sees, torch.bfloat16)).float()

    assert (found - expected).norm() < 0.02 * expected.norm()
    incoming = torch.randn_like(expected)
    ours, right = (
        torch.cat([each.float().flatten() for each in torch.autograd.grad(out, inputs, incoming)])
        for out in (found, expected)
    )
    assert (ours - right).norm() < 0.03 * right.norm()
