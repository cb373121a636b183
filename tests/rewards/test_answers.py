import json
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.data import Task
from agentrl_lab.errors import UserError
from agentrl_lab.rewards import Attempt, grade_answer
from agentrl_lab.rewards.adapters import as_reward
from agentrl_lab.rewards.registry import answer
from agentrl_lab.rewards.scorer import Scorer

FORMS = ["### ANSWER: {} ###", "#### {}", "\\boxed{{{}}}", "<answer>{}</answer>"]
FORMS += ["Final answer: {}", "So:\nA: {}", "The answer is {}."]


@pytest.mark.parametrize(
    ("response", "truth"),
    [
        ("The answer is 72, in total, so we stop.", "72"),
        ("#### $70,000", "70000"),
        ("#### 0.5", "1/2"),
        ("#### 11 5/6", "71/6"),
        ("#### 2125", "2,125"),
        ("#### 51", "51.0"),
        ("#### 42 ####", "42"),
        ("**Final Answer:** **42**", "42"),
        ("**Answer**: `42`", "42"),
        ("The final answer is $\\boxed{\\frac{1}{2}}$.", "0.5"),
        ("\\boxed{-\\dfrac{3}{4}}", "-0.75"),
        ("\\boxed{1{,}000 \\text{ dollars}}", "1000"),
        ("Final answer:\n$$\n42\n$$", "42"),
        ("Answer: x = −3", "-3"),
        ("Answer: -$3", "-3"),
        ("Answer: 25%", "25"),
        ("Answer: 5 m", "5"),
        ("The answer is 18. She has 3 left.", "18"),
        ("The answer is 3. No wait. #### 4", "4"),
        ("### ANSWER: Garden ###", "garden"),
        ("42", "42"),
        ("## Final Answer\n\n42", "42"),
        ("#### Final Answer\n**42**", "42"),
        ("**Final Answer**\r\n\\[\r\n42\r\n\\]", "42"),
        ("__Answer__: _42_", "42"),
        ("\\textbf{Answer:} 42", "42"),
        ("Answer:\n```text\n42\n```", "42"),
        ("Answer: <b>42</b>", "42"),
        ("Answer = 42", "42"),
        ('{"answer": 42}', "42"),
        ('{"final_answer": "Paris"}', "paris"),
        ("答案是：４２。", "42"),
        ("The answer would be 42!", "42"),
        ("The answer to the question is 42 ✅", "42"),
        ("#### 42<|im_end|>", "42"),
        ("<answer>The answer is 42</answer>", "42"),
        ("<answer>\n\\boxed{42}\n</answer>", "42"),
        ("<think>The answer is 3.</think>\n42", "42"),
        ("Final Answer: The final answer is $42$. I hope it is correct.", "42"),
        ("\\boxed{42}\nSo the answer is correct.", "42"),
        ("\\boxed{42}\n#### Check\nSix sevens make it.", "42"),
        ("\\boxed{3} was a slip, so \\boxed{4}", "4"),
        ("That is 60 minutes, or \\boxed{1} hour.", "1"),
        ("\\fbox{42}", "42"),
        ("\\boxed{{42}}", "42"),
        ("\\boxed{\\mathbf{42}}", "42"),
        ("\\boxed{\\$1,\\!000.50}", "1000.5"),
        ("\\boxed{1\\,000}", "1000"),
        ("\\boxed{90^\\circ}", "90"),
        ("\\boxed{12\\,\\text{cm}^2}", "12"),
        ("\\boxed{\\frac12}", "0.5"),
        ("\\boxed{\\frac{-1}{2}}", "-0.5"),
        ("\\boxed{-2\\tfrac{1}{2}}", "-2.5"),
        ("\\boxed{1.5 \\times 10^{3}}", "1500"),
        ("\\boxed{\\text{(B)}}", "b"),
        ("**Answer:** Janet makes **$18** every day.", "18"),
        ("Answer: Mr. Lee has a total of 18 eggs.", "18"),
        ("The answer is 72 clips in 2 months.", "72"),
        ("The answer is 42, because 6 * 7 = 42.", "42"),
        ("The answer is 42 (6 × 7).", "42"),
        ("The answer is 6 * 7 = 42.", "42"),
        ("Answer: She has 17 + 6 = 23 apples.", "23"),
        ("答案是: 小明现在有 17 + 6 = 23 个苹果。", "23"),
        ("The answer is 1/2 (or 0.5).", "0.5"),
        ("The answer is \\frac{1}{3} \\approx 0.33", "1/3"),
        ("The answer is negative 4.", "-4"),
        ("The answer is seven.", "7"),
        ("#### 2½", "2.5"),
        ("#### +4", "4"),
        ("#### 1e-3", "0.001"),
        ("#### $1.2 million", "1200000"),
        ("#### 5m", "5"),
        ("#### 12 m²", "12"),
        ("#### 60 km/h", "60"),
        ("#### 3rd", "3"),
        ("#### 3", "x = 3"),
        ("#### 25", "25\\%"),
        ("18 dollars", "18"),
        ("Answer: a profit of $70,000", "70000"),
        ("Answer: Tom has 4 more apples than Ann", "4"),
        ("The answer is 42.\nMaybe you want more help?", "42"),
        ("#### x-ray", "X-ray"),
    ],
)
def test_right(response, truth):
    assert grade_answer(response, truth)


@pytest.mark.parametrize(
    ("response", "truth"),
    [
        ("#### 2 2/3", "2"),
        ("#### 8399", "8400"),
        ("#### 3 or 4 or 5", "4"),
        ("#### 3 or 4 or 5", "3"),
        ("#### 3, 4", "3"),
        ("#### 3,4", "34"),
        ("", "4"),
        ("", ""),
        ("#### 4\nThe answer is 5.", "4"),
        ("#### 4\nFinal answer:", "4"),
        ("The answer is not 4.", "4"),
        ("Answer: at least 17 + 6 = 23", "23"),
        ("#### 4 million", "4"),
        ("#### 4x", "4"),
        ("#### 4 + 1", "4"),
        ("#### -4", "4"),
        ("#### 4/0", "4"),
        ("\\boxed{4", "4"),
        ("First I take 4 apples.", "4"),
        ("4 apples are in the basket, so first I", "4"),
        ("\\boxed{3} or \\boxed{4}", "4"),
        ("$\\boxed{3}$, $\\boxed{4}$", "4"),
        ("\\boxed{3} \\text{ and } \\boxed{4}", "4"),
        ("\\boxed{4} or 5", "4"),
        ("The answer is 3 or \\boxed{4}", "4"),
        ("The answer is 3, or the answer is 4", "4"),
        ("The answer is not \\boxed{4}", "4"),
        ("The answer is 4. Or maybe 5.", "4"),
        ("#### 4\nor 5", "4"),
        ("#### 4" + " " * 500 + "or 5", "4"),
        ("Answer:\n* 4\n* 5", "4"),
        ("<answer>4\n5</answer>", "4"),
        ("#### 4 (or 5)", "4"),
        ("#### 4, maybe five", "4"),
        ("#### 4 because I guess, or 5", "4"),
        ("#### 4-5", "4"),
        ("#### 4 to 5", "4"),
        ("#### 4 ± 1", "4"),
        ("#### ±4", "4"),
        ("#### 4+", "4"),
        ("#### at least 4", "4"),
        ("#### over 4", "4"),
        ("#### more than 4", "4"),
        ("#### 4 to five", "4"),
        ("#### 4. Maybe it's 5.", "4"),
        ("#### x > 4", "4"),
        ("#### It isn't 4", "4"),
        ("#### 4 is wrong", "4"),
        ("#### half of 4", "4"),
        ("#### 4 and a half", "4"),
        ("#### 4 squared", "4"),
        ("#### 4k", "4"),
        ("#### 4²", "4"),
        ("#### 4½", "4"),
        ("#### 4:30", "4"),
        ("#### 2**3", "23"),
        ("#### 0,125", "125"),
        ("#### 25%", "0.25"),
        ("#### 0.333333", "1/3"),
        ("#### 4 + 1", "5"),
        ("#### Step 4\nAdd them up.", "4"),
        ("\\boxed{4!}", "4"),
        ("\\boxed{y = 3}", "x = 3"),
        ("<think>The answer is 4.</think> I give up.", "4"),
    ],
)
def test_wrong(response, truth):
    assert not grade_answer(response, truth)


@given(st.fractions(-10_000, 10_000, max_denominator=50), *[st.sampled_from(FORMS)] * 2)
def test_only_the_last_answer_counts(value, earlier, last):
    response = f"{earlier.format(value + 1)}\n{last.format(value)}"
    assert grade_answer(response, str(value))
    assert not grade_answer(response, str(value + 1))
    assert not grade_answer(response, str(value + Fraction(1, 10**9)))


@given(st.integers(-999, 999), st.sampled_from(FORMS), st.sampled_from([" or ", ", ", " and "]))
def test_neither_of_two_candidates_is_right(value, form, joiner):
    response = form.format(f"{value}{joiner}{value + 1}")
    assert not grade_answer(response, str(value))
    assert not grade_answer(response, str(value + 1))


def test_a_tolerance_is_relative_to_the_truth():
    assert grade_answer("#### -101", "-100", tolerance=0.01)
    assert not grade_answer("#### 101.001", "100", tolerance=0.01)
    assert not grade_answer("#### 0.0001", "0", tolerance=0.01)


@pytest.mark.parametrize("tolerance", [-0.1, float("nan"), float("inf")])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(UserError, match="tolerance"):
        grade_answer("#### 1", "1", tolerance=tolerance)


@given(st.text("#{}\\boxed<answer>:$/,.- \n0²٣", max_size=60))
def test_junk_never_equals_a_number_that_it_lacks(junk):
    assert not grade_answer(junk, "7")


def test_grading_works_off_the_main_thread_and_on_huge_replies():
    replies = ["#### 7", "#### " + "9" * 10**6, "\\boxed{" * 10**5, "#### " * 10**5]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(grade_answer, replies, "7777")) == [True, False, False, False]


def test_agrees_with_the_published_gsm8k_labels(gsm8k):
    solutions = []
    for line in (gsm8k / "labelled_solutions.jsonl").read_bytes().splitlines():
        row = json.loads(line)
        truth = row["ground_truth"].rpartition("A: ")[2]
        solutions += [(entry, truth) for entry in row.values() if isinstance(entry, dict)]
    assert len(solutions) == 2640
    assert [
        s for s, truth in solutions if grade_answer(s["solution"], truth) != s["is_correct"]
    ] == []


def test_an_answer_in_the_prompt_or_a_tool_result_earns_nothing():
    said = [("user", "#### 4"), ("assistant", "Let me see."), ("tool", "#### 4")]
    messages = [{"role": role, "content": content} for role, content in said]
    assert answer(Attempt(Task("#### 4", "4"), messages)) == 0


@pytest.mark.parametrize("value", [None, float("nan"), float("inf"), "1", [1, 0]])
def test_a_bad_reward_names_the_function_and_the_row(value):
    def my_reward(attempt):
        return value

    with pytest.raises(UserError, match=r"'my_reward' failed on train\.csv, line 3"):
        Scorer([as_reward(my_reward)]).score([Attempt(Task("?", "4", "train.csv, line 3"), [])])
