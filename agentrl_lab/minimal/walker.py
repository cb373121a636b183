"""A language model learns BabyAI by RL, in the environment of `build_babyai.py`.

The goal is to take SmolLM2-135M-Instruct from 35% of unseen rooms to over 60%.
"""

import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.algos.groups import group_norm_advantages
from agentrl_lab.algos.steps import step_advantages
from agentrl_lab.exercise import exercise
from agentrl_lab.lm.logprobs import position_ids
from agentrl_lab.minimal.babyai import Episode, play_rooms

WORDS = [" left", " right", " forward"]  # the moves 0, 1 and 2. Each is one token.


@exercise("v0_7")
def move_log_probs(model: Any, tokenizer: Any, texts: list[str]) -> Tensor:
    r"""Stage 5. The policy's log-probabilities, (texts, 3), with their gradient.

    The model reads `text + "\nMove:"`, with no chat template. The policy is the softmax over the
    next token's logits for `WORDS` alone. Run the model once, on one row for each different text,
    with `padding_side="left"`. Pass `logits_to_keep=1`, so that it makes only the last logits.
    """
    different = list(dict.fromkeys(texts))
    prompts = [text + "\nMove:" for text in different]
    batch = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    positions = position_ids(batch["attention_mask"])
    logits = model(**batch, position_ids=positions, logits_to_keep=1, use_cache=False).logits
    words = [tokenizer.encode(word)[0] for word in WORDS]
    log_probs = logits[:, -1, words].log_softmax(dim=-1)
    return log_probs[[different.index(text) for text in texts]]


@exercise("v0_7")
def move_advantages(group: list[Episode], gamma: float) -> Tensor:
    """Stage 6. An advantage for each move of one room's episodes, (moves,), episode by episode.

    It is the sum of two parts, which both compare with `group_norm_advantages`. One is its
    episode's advantage. The other is `step_advantages` of the texts and the moves' returns. A
    move's return is the episode's reward, times `gamma` for each move that follows it.
    """
    of_episodes = group_norm_advantages(torch.tensor([[reward for _, _, reward in group]]))[0]
    states, returns, shared = [], [], []
    for (texts, moves, reward), advantage in zip(group, of_episodes.tolist(), strict=True):
        states += texts
        returns += [reward * gamma**later for later in reversed(range(len(moves)))]
        shared += [advantage] * len(moves)
    of_steps = step_advantages(states, torch.tensor(returns), group_norm_advantages)
    return torch.tensor(shared) + of_steps


@exercise("v0_7")
def walker_loss(log_probs: Tensor, moves: list[int], advantages: Tensor, bonus: float) -> Tensor:
    """Stage 7. The mean over moves of -(advantage * log p(move) + bonus * entropy), a scalar.

    `log_probs` is (moves, 3). Keep its gradient, through the entropy too.
    """
    chosen = log_probs[range(len(moves)), moves]
    entropy = -(log_probs.exp() * log_probs).sum(dim=-1)
    return -(advantages * chosen + bonus * entropy).mean()


@exercise("v0_7")
def train_walker(
    model: Any, tokenizer: Any, seeds: list[int], log: Callable[[float], None], steps: int = 24
) -> None:
    """Stage 8. In each step, play 4 random rooms 8 times each, and take one optimiser step.

    Play with no gradient. Use a gamma of 0.8 and a bonus of 0.3. Freeze the input embeddings, and
    clip the gradient's norm at 1. Adam's rate is 1e-5, 2e-5 and 3e-5 in the first three steps, and
    then 4e-5. Give `log` each step's mean reward.
    """
    model.get_input_embeddings().requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    policy = torch.no_grad()(lambda texts: move_log_probs(model, tokenizer, texts).exp())
    for step in range(steps):
        episodes = play_rooms(policy, [seed for seed in random.sample(seeds, 4) for _ in range(8)])
        advantages = torch.cat([move_advantages(episodes[i : i + 8], 0.8) for i in range(0, 32, 8)])
        texts = [text for seen, _, _ in episodes for text in seen]
        moves = [move for _, made, _ in episodes for move in made]
        loss = walker_loss(move_log_probs(model, tokenizer, texts), moves, advantages, 0.3)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = 1e-5 * min(step + 1, 4)
        optimizer.step()
        log(sum(reward for _, _, reward in episodes) / len(episodes))
