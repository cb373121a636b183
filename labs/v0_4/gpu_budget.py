"""Exercise gpu_budget, from notebooks/v0_4_5_openrlhf_rlvr.ipynb.

Check it:  pytest labs/v0_4 -k gpu_budget
Stuck?     agentrl-lab hint gpu_budget
"""

from typing import Any

from agentrl_lab.backends.memory import ModelSize, kv_cache_bytes, training_bytes


def gpu_budget(model: ModelSize, flags: dict[str, Any], gpu_bytes: float) -> dict[str, float]:
    """An estimate of what each GPU holds when it both samples and trains, with no critic.

    There are actor.num_nodes × actor.num_gpus_per_node GPUs. These are the parts on one of them:

    - State: `training_bytes`, under ds.zero_stage and ds.adam_offload.
    - Weights: 2 bytes a parameter, shared out among the GPUs at stage 3 only. State includes them.
    - Reference: as large as the weights if algo.kl.init_coef is above 0. Otherwise there is none.
    - Logits: 8 bytes for each entry of the vocabulary, at each of the data.max_len tokens of each
      of the train.micro_batch_size samples.
    - Engine: the share vllm.gpu_memory_utilization of the GPU.

    An engine spans vllm.tensor_parallel_size GPUs. Its parts of all of them hold one copy of the
    model at 2 bytes a parameter, and the rest is KV cache.

    Args:
        model: has `parameters`, `layers`, `kv_heads`, `head_size` and `vocabulary`.
        flags: the values of the flags above. The switches ds.adam_offload, ds.enable_sleep and
            vllm.enable_sleep are off if they are false or missing. Leave it unchanged.
        gpu_bytes: the memory of one GPU.

    Returns:
        "training": state + reference + logits, plus the engine unless vllm.enable_sleep is on.
        "sampling": engine + reference + state. With ds.enable_sleep, count weights and not state.
        "sequences": how many whole sequences of data.max_len tokens one engine's cache holds. It
            is never below 0.
    """
    raise NotImplementedError  # Replace this line with your code.
