"""Graded tests for on-policy distillation. Each takes your function as its argument."""

import torch

from agentrl_lab.course.expect import call, expect, gradient, require

STUDENT, TEACHER = torch.tensor([0.5, 0.5]).log(), torch.tensor([0.9, 0.1]).log()


def test_the_direction(reverse_kl):
    mistakes = {"That is KL(teacher ‖ student). The student's p weighs the terms.": 0.3681}
    case = "the student (0.5, 0.5) and the teacher (0.9, 0.1)"
    expect(call(reverse_kl, STUDENT + 3, TEACHER - 1, 1.0), 0.5108, case, mistakes)


def test_temperature_and_shape(reverse_kl):
    student, teacher = torch.stack([TEACHER, STUDENT])[None], torch.stack([STUDENT, TEACHER])[None]
    mistakes = {"You left out the temperature.": [[0.3681, 0.5108]]}
    got = call(reverse_kl, student, teacher, 2.0)
    expect(got, [[0.1308, 0.1438]], "logits of shape (1, 2, 2), at temperature 2", mistakes)


def test_only_the_student_learns(reverse_kl):
    student, teacher = STUDENT.clone().requires_grad_(), TEACHER.clone().requires_grad_()
    result = reverse_kl(student, teacher, 1.0)
    mistakes = {"You detached p, which leaves no gradient on average.": [0, 0]}
    expect(gradient(result, student), [-0.5493, 0.5493], "the student's gradient", mistakes)
    require(not gradient(result, teacher).any(), "The teacher got a gradient. Detach its logits.")


def test_a_probability_of_zero(reverse_kl):
    got = call(reverse_kl, torch.tensor([0.0, -200.0]), torch.tensor([-200.0, 0.0]), 1.0)
    expect(got, 200, "two models that are sure of different tokens", atol=0.01)


def test_losses_stand_at_the_actions(distillation_losses):
    student = torch.stack([STUDENT, TEACHER, TEACHER]).requires_grad_()
    teacher = torch.stack([TEACHER, STUDENT, TEACHER])
    actions = torch.tensor([[False, False, True], [True, False, True]])
    got = call(distillation_losses, student, teacher, actions, 1.0)
    mistakes = {"You swapped the student and the teacher.": [[0, 0, 0.3681], [0.5108, 0, 0]]}
    expect(got, [[0, 0, 0.5108], [0.3681, 0, 0]], "three actions in two rows", mistakes)
    expect(gradient(got, student)[0], [-0.5493, 0.5493], "the first action's gradient")


def test_padded_vocabularies(distillation_losses):
    one, padding = torch.tensor([[True]]), torch.tensor([9.0])
    pairs = [(torch.cat([STUDENT, padding]), TEACHER), (STUDENT, torch.cat([TEACHER, padding]))]
    for student, teacher in pairs:
        got = call(distillation_losses, student[None], teacher[None], one, 2.0)
        expect(got, [[0.1438]], f"widths {len(student)} and {len(teacher)}, at temperature 2")


def test_bfloat16(distillation_losses):
    student, teacher = torch.tensor([[[0.0, 3.0]], [[3.0, 0.0]]], dtype=torch.bfloat16)
    got = call(distillation_losses, student, teacher, torch.tensor([[True]]), 1.0)
    require(getattr(got, "dtype", None) == torch.float32, "Return float32.")
    expect(got, [[2.7154]], "logits in bfloat16, which must become float32 first")
