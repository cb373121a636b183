"""A language model that writes numbers in place of words: the reward model and the critic."""

import copy
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.exercise import exercise
from agentrl_lab.lm.fast.families import is_lean
from agentrl_lab.lm.fast.lean import Lean
from agentrl_lab.lm.fast.packing import packed_hidden
from agentrl_lab.lm.logprobs import position_ids, takes
from agentrl_lab.lm.policy import Pretrained
from agentrl_lab.lm.precision import computing


@exercise("v0_2")
def sequence_scores(hidden: Tensor, attention: Tensor, head: torch.nn.Linear) -> Tensor:
    """Score each sequence: apply the value head to the hidden state of its last real token.

    Args:
        hidden: (rows, tokens, width), the model's last layer. The result must keep its gradient.
        attention: (rows, tokens) bool, false on padding, which may be on either side or both.
        head: a linear layer from `width` to 1.

    Returns:
        (rows,), even for one row.
    """
    last = (attention * torch.arange(attention.shape[1], device=hidden.device)).amax(dim=1)
    return head(hidden[torch.arange(len(hidden)), last]).squeeze(-1)


def hidden_states(model: Any, ids: Tensor, attention: Tensor) -> Tensor:
    """The last layer's output at every token, in float32: (rows, tokens, width)."""
    if is_lean(model):
        states, rows = packed_hidden(Lean(model), ids, attention, wanted=attention)
        table = states.new_zeros(*ids.shape, states.shape[1], dtype=torch.float32)
        real = states.index_select(0, torch.tensor(rows, device=ids.device))
        return table.index_put((attention.bool(),), real.float())
    trunk = model.base_model
    inputs = {"input_ids": ids, "attention_mask": attention.long(), "use_cache": False}
    if takes(trunk.__class__, "position_ids"):
        inputs["position_ids"] = position_ids(attention)
    with computing(model):
        return trunk(**inputs).last_hidden_state.float()


class Critic(torch.nn.Module):
    """Predicts, before each token, the reward that is still to come."""

    def __init__(self, trunk: Any, head: torch.nn.Linear) -> None:
        super().__init__()
        self.trunk, self.head = trunk, head

    @classmethod
    def of(cls, start: Pretrained) -> "Critic":
        """A copy of a reward model, or of a policy with a head of zeros."""
        model = start.model
        if hasattr(model, "score"):
            trunk, head = copy.deepcopy((model.base_model, model.score))
        else:
            trunk = copy.deepcopy(model.base_model)
            width = model.get_output_embeddings().weight.shape[1]
            head = torch.nn.Linear(width, 1, bias=False, device=model.device)
            torch.nn.init.zeros_(head.weight)
        return cls(trunk.requires_grad_(), head)

    def forward(self, ids: Tensor, attention: Tensor) -> Tensor:
        """(rows, tokens) values that line up with `ids`."""
        # A baseline must not depend on the action, so token t is given the value read at t - 1.
        values = self.head(hidden_states(self.trunk, ids[:, :-1], attention[:, :-1])).squeeze(-1)
        return torch.nn.functional.pad(values, (1, 0))
