"""Sample replies to a batch of prompts of different lengths, with a KV cache.

The goal is the very tokens that each prompt would get alone and with no cache.

    output = model(input_ids=…, attention_mask=…, position_ids=…, cache=…, use_cache=True)

`input_ids` and `position_ids` are (rows, new tokens). `attention_mask` is (rows, all tokens so
far), with 1 on real tokens and 0 on padding. `cache` is None at first, and then `output.cache`.
`output.logits` is (rows, new tokens, vocabulary). Sampling needs no gradient, so keep none.

This build is from notebooks/v0_2_4_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_2 -k build_sampler
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

from typing import Any

import torch
from torch import Tensor

from agentrl_lab.lm.logprobs import position_ids
from agentrl_lab.lm.sampling import top_p_filter

# The logits for each row's next token (rows, vocabulary), the cache, and the attention mask.
State = tuple[Tensor, Any, Tensor]


def read_prompts(model: Any, prompts: list[list[int]]) -> State:
    """Stage 1. Run the model once over all the prompts.

    Pad them on the left with the id 0, so that every row's next token lands in the same column.
    """
    width = max(len(prompt) for prompt in prompts)
    ids = torch.zeros(len(prompts), width, dtype=torch.long)
    attention = torch.zeros(len(prompts), width, dtype=torch.long)
    for row, prompt in enumerate(prompts):
        ids[row, -len(prompt) :] = torch.tensor(prompt)
        attention[row, -len(prompt) :] = 1
    with torch.no_grad():
        output = model(
            input_ids=ids,
            attention_mask=attention,
            position_ids=position_ids(attention),
            cache=None,
            use_cache=True,
        )
    return output.logits[:, -1], output.cache, attention


def read_tokens(model: Any, tokens: Tensor, cache: Any, attention: Tensor) -> State:
    """Stage 2. Give each row one more token, (rows,). Run the model on just those."""
    attention = torch.cat([attention, torch.ones(len(tokens), 1)], dim=1)
    with torch.no_grad():
        output = model(
            input_ids=tokens[:, None],
            attention_mask=attention,
            position_ids=position_ids(attention)[:, -1:],
            cache=cache,
            use_cache=True,
        )
    return output.logits[:, -1], output.cache, attention


def generate(
    model: Any,
    prompts: list[list[int]],
    max_tokens: int,
    end: int,
    temperature: float = 1.0,
    top_p: float = 1.0,
) -> list[list[int]]:
    """Stage 3. Return a reply to each prompt: its new tokens only.

    Sample from the nucleus `top_p` of softmax(logits / temperature), or at temperature 0 take the
    likeliest token. A reply stops after the token `end`, which it keeps, or after `max_tokens`.
    Once all have stopped, do not run the model again.
    """
    logits, cache, attention = read_prompts(model, prompts)
    replies = [[] for _ in prompts]
    finished = [False] * len(prompts)
    for _ in range(max_tokens):
        if temperature == 0:
            tokens = logits.argmax(dim=-1)
        else:
            probs = top_p_filter((logits / temperature).softmax(dim=-1), top_p)
            tokens = torch.multinomial(probs, 1)[:, 0]
        for row, token in enumerate(tokens.tolist()):
            if not finished[row]:
                replies[row].append(token)
            if token == end:
                finished[row] = True
        if all(finished):
            break
        logits, cache, attention = read_tokens(model, tokens, cache, attention)
    return replies
