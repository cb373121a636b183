"""Time and memory of GRPO on a GPU, for random weights in the shape of Qwen3-4B. No download.

python benchmarks/large_model.py
"""

import gc
import random
import tempfile
import time

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from agentrl_lab.lm.loading import load_policy
from agentrl_lab.train.builder import build
from agentrl_lab.train.memory import expected_bytes
from agentrl_lab.train.resolve import load_config

SHAPE = {"hidden_size": 2560, "intermediate_size": 9728, "num_hidden_layers": 36, "head_dim": 128}
SHAPE |= {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 151936}


def measure(folder: str, rank: int) -> str:
    keys = {"model": folder, "lora.rank": rank, "reward": lambda attempt: random.random()}
    config = load_config("rlvr", keys | {"rollout.prompts": 8, "rollout.max_new_tokens": 512})
    torch.cuda.reset_peak_memory_stats()
    trainer = build(config)[0]
    for _ in range(2):  # the second has Adam's state in memory
        began, length = time.perf_counter(), trainer.step()["length"]
    return (
        f"lora.rank={rank}: {time.perf_counter() - began:.1f} s for 8 × 8 replies of {length:.0f} "
        f"tokens, {torch.cuda.max_memory_allocated() / 1e9:.1f} GB, estimated "
        f"{expected_bytes(config, torch.device('cuda')) / 1e9:.1f}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shape = AutoConfig.for_model("qwen3", tie_word_embeddings=True, **SHAPE)
        with torch.device("cuda"):
            AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16).save_pretrained(scratch)
        load_policy("tiny", "cpu").chat.tokenizer.save_pretrained(scratch)
        for lora_rank in 16, 0:
            gc.collect()
            print(measure(scratch, lora_rank), flush=True)
