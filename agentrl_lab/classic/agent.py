"""The networks that replace the table: an actor that chooses and a critic that predicts."""

import torch
from torch import Tensor, nn

from agentrl_lab.classic.network import Network


class Categorical:
    """What we need of `torch.distributions.Categorical`, which costs as much as these networks."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits.log_softmax(dim=-1)

    @property
    def probs(self) -> Tensor:
        return self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return self.logits.argmax(dim=-1)

    def sample(self) -> Tensor:
        # A race in which each action's waiting time is exponential, at the rate of its probability.
        return (self.probs / torch.empty_like(self.logits).exponential_()).argmax(dim=-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.logits.gather(-1, actions[..., None])[..., 0]

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits).sum(dim=-1)


class Agent(nn.Module):
    """Two small separate networks, so that fitting the values never disturbs the policy."""

    def __init__(self, n_inputs: int, n_actions: int, hidden: int = 64) -> None:
        super().__init__()
        # A near-zero last layer starts the policy near uniform, so that it explores.
        self.actor = Network(n_inputs, hidden, n_actions, last_gain=0.01)
        self.critic = Network(n_inputs, hidden, 1, last_gain=1.0)

    def policy(self, observations: Tensor) -> Categorical:
        """(..., inputs) -> a distribution over actions for each observation."""
        return Categorical(self.actor(observations))

    def value(self, observations: Tensor) -> Tensor:
        """(..., inputs) -> (...), the predicted return from each observation."""
        return self.critic(observations).squeeze(-1)
