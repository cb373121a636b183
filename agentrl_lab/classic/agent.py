"""The networks that replace the table: an actor that chooses and a critic that predicts."""

import torch
from torch import Tensor, nn

HIDDEN = 64


class Network(nn.Sequential):
    """(..., inputs) -> (..., outputs), through two hidden layers."""

    def __init__(self, n_inputs: int, n_outputs: int, last_gain: float) -> None:
        sizes = (n_inputs, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, n_outputs)
        layers = [nn.Linear(*size) for size in sizes]
        for layer, gain in zip(layers, (2**0.5, 2**0.5, last_gain), strict=True):
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)
        super().__init__(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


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

    def __init__(self, n_inputs: int, n_actions: int) -> None:
        super().__init__()
        # A near-zero last layer starts the policy near uniform, so that it explores.
        self.actor = Network(n_inputs, n_actions, last_gain=0.01)
        self.critic = Network(n_inputs, 1, last_gain=1.0)

    def policy(self, observations: Tensor) -> Categorical:
        """(..., inputs) -> a distribution over actions for each observation."""
        return Categorical(self.actor(observations))

    def value(self, observations: Tensor) -> Tensor:
        """(..., inputs) -> (...), the predicted return from each observation."""
        return self.critic(observations).squeeze(-1)
