import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.data import Task, read_rows
from agentrl_lab.data.accepted import accepted_answers
from agentrl_lab.rewards import Attempt, em, f1, grade_answer
from agentrl_lab.rewards.text import text_scores

FORMATS = ["{}", "### ANSWER: {} ###", "So:\nAnswer: {}", "\\boxed{{{}}}", "<answer>{}</answer>"]


@pytest.mark.parametrize(
    ("reply", "truth", "exact", "overlap"),
    [
        ("the Orla.", "Orla", 1, 1),
        ("《白鹭集》", "白鹭集", 1, 1),
        ("ＵＳＡ", "U.S.A.", 1, 1),
        ("<think>Rome</think>Answer: Paris. It is in France.", "paris", 1, 1),
        ("<think>Paris", "Paris", 0, 0),
        ("Welch's t-test", "Welch's", 0, 2 / 3),
        ("9 March", "9 October", 0, 0.5),
        ("是北京市", "北京", 0, 2 / 3),
        ("1998年", "1998 年", 1, 1),
        ("York New", "New York", 0, 1),
        ("Paris Paris Paris", "Paris", 0, 0.5),
        ("35", "3.5", 0, 0),
        ("4", "-4", 0, 0),
        ("", "The", 0, 0),
        ("an", "A", 0, 0),
        ("Elinhaven", '["Port Elin", "Elinhaven"]', 1, 1),
    ],
)
def test_exact_match_and_f1(reply, truth, exact, overlap):
    attempt = Attempt(Task("?", truth), [{"role": "assistant", "content": reply}])
    assert (em(attempt)["reward"], f1(attempt)["reward"]) == (exact, pytest.approx(overlap))


@given(
    st.text("aB3 .,#$\\{}:的一?-", min_size=1, max_size=12).filter(str.strip),
    st.sampled_from(FORMATS),
)
def test_every_truth_is_right_word_for_word(truth, form):
    reply = form.format(truth.strip())
    assert grade_answer(reply, truth) and text_scores(reply, truth)["accuracy"]


@pytest.mark.parametrize(
    "truth", ["Ada K. Marsh", "3 or 4", "The answer is no", "C#", "a\nb", "x" * 900]
)
def test_awkward_truths_are_right_word_for_word(truth):
    assert all(grade_answer(form.format(truth), truth) for form in FORMATS)
    assert not grade_answer(f"Answer: {truth}\nNo. Answer: 7", truth)


@pytest.mark.parametrize(
    "row",
    [
        {"answer": ["Port Elin", "Elinhaven"]},
        {"golden_answers": "['Port Elin', 'Elinhaven']"},
        {"answers": "['Port Elin'\n 'Elinhaven']"},
        {"answers": {"text": ["Port Elin", "Elinhaven"], "answer_start": [1, 2]}},
        {"answers": [{"text": "Port Elin"}, {"text": "Elinhaven"}]},
        {"answer": {"value": "Port Elin", "aliases": ["Elinhaven"]}},
        {"reward_model": {"ground_truth": {"target": ["Port Elin", "Elinhaven"]}}},
        {"标准答案": '["Port Elin", "Elinhaven"]'},
    ],
)
def test_several_accepted_answers(row):
    (task,) = read_rows([{"question": "Where?", **row}], "prompts")
    assert accepted_answers(task.ground_truth) == ("Port Elin", "Elinhaven")
    assert grade_answer("#### Elinhaven", task.ground_truth)
    assert not grade_answer("#### Marlow", task.ground_truth)


@pytest.mark.parametrize(
    ("truth", "part", "whole"), [("[1, 2]", "1", "[1,2]"), ('["A", "C"]', "A", "A, C")]
)
def test_some_lists_are_one_answer(truth, part, whole):
    assert grade_answer(f"#### {whole}", truth) and not grade_answer(f"#### {part}", truth)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_answer_of_xquad_is_right(public, language):
    tasks = read_rows(public(f"xquad/xquad.{language}.json"), "prompts")
    assert len(tasks) == 1190
    for task in tasks:
        reply = f"### ANSWER: {accepted_answers(task.ground_truth)[0]} ###"
        assert grade_answer(reply, task.ground_truth)
        assert text_scores(reply, task.ground_truth) == {"accuracy": 1, "f1": 1}
