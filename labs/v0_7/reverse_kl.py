"""Exercise reverse_kl, from notebooks/v0_7_3_zero_reward.ipynb.

Check it:  pytest labs/v0_7 -k reverse_kl
Stuck?     agentrl-lab hint reverse_kl
"""

import torch
from torch import Tensor


def reverse_kl(student_logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """KL(student ‖ teacher) = Σ p (log p - log q) over the whole vocabulary, in nats.

    p is softmax(student_logits / temperature), and q is the same for the teacher. The result and
    its gradient must stay finite even where a probability rounds to 0.

    Args:
        student_logits: (..., vocabulary), all finite. The result must keep their gradient, through
            both p and log p.
        teacher_logits: the same shape. Give them no gradient. Change neither input.
        temperature: above 0.

    Returns:
        (...).
    """
    raise NotImplementedError  # Replace this line with your code.
