"""On-policy distillation: the student samples, and a teacher grades each of its tokens.

This is the generalised knowledge distillation of Agarwal et al. (2024), with the student's samples
only and the reverse KL. As there, no gradient passes through the sampling.
"""

from torch import Tensor

from agentrl_lab.exercise import exercise


@exercise("v0_7")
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
    student = (student_logits / temperature).log_softmax(dim=-1)
    teacher = (teacher_logits.detach() / temperature).log_softmax(dim=-1)
    return (student.exp() * (student - teacher)).sum(dim=-1)


@exercise("v0_7")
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
