"""Where PPO's critic starts from."""

import copy

import torch

from agentrl_lab.base.settings import LoraSettings
from agentrl_lab.base.tuning import add_adapters
from agentrl_lab.lm.loading import Policy
from agentrl_lab.lm.values import Critic
from agentrl_lab.rewards.model import RewardModel


def new_critic(policy: Policy, reward_model: RewardModel | None, lora: LoraSettings) -> Critic:
    """Start from the reward model, which knows what a good reply is, if it reads the same ids."""
    vocabulary = policy.chat.tokenizer.get_vocab()
    if reward_model and reward_model.chat.tokenizer.get_vocab() == vocabulary:
        trunk, head = copy.deepcopy((reward_model.model.base_model, reward_model.model.score))
    else:
        trunk = copy.deepcopy(policy.model.base_model)
        width = policy.model.get_output_embeddings().weight.shape[1]
        head = torch.nn.Linear(width, 1, bias=False, device=policy.model.device)
        torch.nn.init.zeros_(head.weight)
    add_adapters(trunk.requires_grad_(), lora)
    return Critic(trunk, head)
