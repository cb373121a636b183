import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.algos.distillation import reverse_kl
from agentrl_lab.errors import UserError
from tests.agent_recipes import trainer

pytestmark = pytest.mark.usefixtures("no_charts")


@given(st.lists(st.tuples(st.floats(-50, 50), st.floats(-50, 50)), min_size=1, max_size=6))
def test_the_kl_is_never_negative(pairs):
    student, teacher = torch.tensor(pairs).T
    assert reverse_kl(student, teacher, 1.0) >= -1e-5 and reverse_kl(student, student, 1.0) == 0


def test_a_student_learns_nothing_from_itself_and_needs_its_tokenizer():
    metrics = trainer("distill", {"teacher.model": "tiny-agent"}).step()
    assert metrics["teacher_kl"] == pytest.approx(0, abs=1e-6) and metrics["grad_norm"] < 1e-4
    with pytest.raises(UserError, match="another tokenizer"):
        trainer("distill", {"teacher.model": "tiny"})
