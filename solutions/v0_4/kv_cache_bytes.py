"""Exercise kv_cache_bytes, from notebooks/v0_4_5_openrlhf_rlvr.ipynb.

Check it:  pytest labs/v0_4 -k kv_cache_bytes
Stuck?     agentrl-lab hint kv_cache_bytes
"""


def kv_cache_bytes(tokens: int, layers: int, kv_heads: int, head_size: int) -> int:
    """The size of the KV cache for this many tokens, in bfloat16 (2 bytes a number).

    For each token, every layer keeps a key and a value for each of its key-value heads. A key and
    a value are each `head_size` numbers.
    """
    return tokens * layers * kv_heads * 2 * head_size * 2
