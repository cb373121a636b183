"""The small network that the policy and the critic are each made of."""

from torch import nn


class Network(nn.Sequential):
    """(..., inputs) -> (..., outputs), through two hidden layers."""

    def __init__(self, n_inputs: int, hidden: int, n_outputs: int, last_gain: float) -> None:
        sizes = (n_inputs, hidden), (hidden, hidden), (hidden, n_outputs)
        layers = [nn.Linear(*size) for size in sizes]
        for layer, gain in zip(layers, (2**0.5, 2**0.5, last_gain), strict=True):
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)
        super().__init__(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])
