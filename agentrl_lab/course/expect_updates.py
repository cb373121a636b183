"""What the graded tests of the builds are written with: checks of optimiser steps and training."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim.optimizer import register_optimizer_step_pre_hook

from agentrl_lab.course.builds import GOALS, held_out_score, run_build
from agentrl_lab.course.expect import require
from agentrl_lab.course.grading import Mistake, Wrong

Loss = Callable[[Any], Tensor]  # of a model
CARTPOLE_TRIES = 3  # a correct loop has an unlucky run now and then


def toy_model(seed: int = 0, **config: Any) -> Any:
    """A random language model of 16 tokens. Its positions are absolute, so a wrong one shows."""
    from transformers import GPT2Config, GPT2LMHeadModel  # slow, and the first lab needs neither

    torch.manual_seed(seed)
    sizes = {"vocab_size": 16, "n_positions": 64, "n_embd": 16, "n_layer": 1, "n_head": 2}
    dropout = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    rest = {"initializer_range": 0.4, "bos_token_id": None, "eos_token_id": None}
    return GPT2LMHeadModel(GPT2Config.from_dict(sizes | dropout | rest | config)).eval()


def toy_log_probs(model: Any, ids: list[int], shift: int = 1) -> Tensor:
    """The log-probability of each token but the first. A `shift` of 0 is the usual mistake.

    Zeros at the end are padding.
    """
    attention = torch.tensor([[any(ids[t:]) for t in range(len(ids))]])
    logits = model(input_ids=torch.tensor([ids]), attention_mask=attention).logits
    log_probs = logits[0].log_softmax(dim=-1)
    return torch.stack([log_probs[t - shift, ids[t]] for t in range(1, len(ids))])


class Recorder(torch.optim.SGD):
    """An optimiser that keeps the weights and the gradient of each of its steps."""

    def __init__(self, model: nn.Module, lr: float = 0.05) -> None:
        super().__init__(model.parameters(), lr)
        self.model = model
        self.steps: list[tuple[Tensor, Tensor]] = []
        self.register_step_pre_hook(lambda *_: self._keep())

    def _keep(self) -> None:
        weights = parameters_to_vector(self.model.parameters()).detach().clone()
        self.steps.append((weights, _gradient_in(self.model)))

    def expect(self, count: int, loss: Loss, mistakes: Mapping[str, Loss]) -> None:
        """Require `count` steps, each on the gradient of `loss` at that step's weights."""
        taken = len(self.steps)
        require(taken == count, f"Expected {count} calls of optimizer.step(), but got {taken}.")
        left_over: Tensor | float = 0.0
        for weights, got in self.steps:
            want = self._gradient(loss, weights)
            if not _agree(got, want):
                known = {
                    "Your sign is flipped, so this step makes the model worse.": -want,
                    "Earlier gradients are added to this one. Call optimizer.zero_grad().": (
                        want + left_over
                    ),
                    **{text: self._gradient(wrong, weights) for text, wrong in mistakes.items()},
                }
                raise _diagnosis(got, want, known)
            left_over = got

    def _gradient(self, loss: Loss, weights: Tensor) -> Tensor:
        twin = copy.deepcopy(self.model)
        vector_to_parameters(weights.clone(), twin.parameters())
        twin.zero_grad()
        loss(twin).backward()
        return _gradient_in(twin)


def _gradient_in(model: nn.Module) -> Tensor:
    parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in model.parameters()]
    return parameters_to_vector(parts).clone()


def _agree(got: Tensor, want: Tensor) -> bool:
    """Equal, or equal after clipping to a usual norm, which is also a correct way."""
    scales = [1.0, *(min(1.0, limit / float(want.norm() + 1e-9)) for limit in (0.5, 1, 2, 5, 10))]
    return any((got - scale * want).norm() <= 2e-3 * scale * want.norm() for scale in scales)


def _diagnosis(got: Tensor, want: Tensor, known: Mapping[str, Tensor]) -> Wrong:
    for text, gradient in known.items():
        if _agree(got, gradient):
            return Mistake(text)
    if not got.any():
        return Mistake(
            "The gradient was 0 at optimizer.step(). The order is zero_grad, backward, step."
        )
    ratio = float(got.norm() / want.norm())
    if _agree(got / ratio, want):
        return Mistake(
            f"Your gradient is {ratio:.3g} times the right one. What do you divide the loss by?"
        )
    return Wrong("The gradient at optimizer.step() is not that of the loss in the docstring.")


def expect_short_run(train: Callable[..., Any], name: str) -> list[float]:
    """Run a build's last stage for two steps, and return what it logged."""
    logged: list[float] = []
    used: set[torch.optim.Optimizer] = set()
    with register_optimizer_step_pre_hook(lambda optimizer, *_: used.add(optimizer)):
        trained = run_build(train, GOALS[name], lambda value: logged.append(float(value)), steps=2)
    weights = [id(w) for each in used for group in each.param_groups for w in group["params"]]
    if len(set(weights)) < len(weights):
        raise Mistake(
            "You make a new optimiser in each step, so Adam forgets its averages. Make it once, "
            "before the loop."
        )
    require(len(logged) == 2, f"In 2 steps, call `log` twice. You made {len(logged)} calls.")
    require(callable(trained), "Return the trained network.")
    return logged


def expect_to_learn(train: Callable[..., Any], name: str) -> None:
    """Train for real, and require the build's goal on cases that training has not seen."""
    goal = GOALS[name]
    for seed in range(1 if goal.model else CARTPOLE_TRIES):
        score = held_out_score(run_build(train, goal, lambda _: None, seed), goal)
        if score >= goal.target:
            return
    raise Wrong(
        f"After training, the held-out {goal.figure} is {score:.3g}. The goal is {goal.target}. "
        "Compare your settings with the docstring's, and look at your curve in the notebook."
    )
