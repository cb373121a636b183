"""Exercise distillation_losses, from notebooks/v0_7_3_zero_reward.ipynb.

Check it:  pytest labs/v0_7 -k distillation_losses
Stuck?     agentrl-lab hint distillation_losses
"""

import torch
from torch import Tensor

from agentrl_lab.algos.distillation import reverse_kl


def distillation_losses(
    student_logits: Tensor, teacher_logits: Tensor, actions: Tensor, temperature: float
) -> Tensor:
    """The loss of each token in a batch: `reverse_kl` where the student wrote it, and 0 elsewhere.

    Args:
        student_logits: (N, vocabulary), for the N true entries of `actions`, from left to right and
            one sequence after another. The result must keep their gradient. They may be in
            bfloat16, which is too coarse for this sum, so work in float32.
        teacher_logits: likewise, but perhaps of another width. Models of one family pad the same
            vocabulary with different numbers of unused entries at its end. Cut both to the smaller.
        actions: (sequences, tokens) bool, true where the student wrote. Change no input.

    Returns:
        (sequences, tokens) float32.
    """
    width = min(student_logits.shape[1], teacher_logits.shape[1])
    student, teacher = student_logits[:, :width].float(), teacher_logits[:, :width].float()
    losses = reverse_kl(student, teacher, temperature)
    return losses.new_zeros(actions.shape).masked_scatter(actions, losses)
