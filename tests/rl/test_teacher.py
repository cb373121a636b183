import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.algos.distillation import reverse_kl
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import load_policy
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


def test_either_model_may_have_more_rows_than_the_other(tmp_path):
    teacher = load_policy("tiny-agent")
    teacher.chat.tokenizer.add_tokens(["<|spare|>"])
    size = len(teacher.chat.tokenizer)
    teacher.model.resize_token_embeddings(size, mean_resizing=False)
    teacher.save(tmp_path / "teacher")
    student = load_policy("tiny-agent")
    student.model.resize_token_embeddings(size + 8, mean_resizing=False)
    rows = student.model.get_output_embeddings().weight.data
    rows[size:] = rows[student.chat.end_of_turn]  # so that it is often sampled
    student.save(tmp_path / "student")
    rl = trainer("distill", {"model": tmp_path / "student", "teacher.model": tmp_path / "teacher"})
    assert rl.step()["grad_norm"] > 0
    assert any(max(episode.trajectories[0].tokens) >= size for episode in rl.episodes)
