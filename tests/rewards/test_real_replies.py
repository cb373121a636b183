"""Forms of answer that real models write, and that public data sets use for their truths."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.rewards import grade_answer

RIGHT = [
    ("答案是3万", "30000"),
    ("答案：1.5亿元", "150000000"),
    ("答案是 1万2千", "12000"),
    ("答案是一万五", "15000"),
    ("答案是30,000元。", "3万"),
    ("【答案】9", "9"),
    ("答案是：共有9个苹果", "9"),
    ("答：小明一共有十二个苹果。", "12"),
    ("**答案**：一百零五", "105"),
    ("答案是5千克", "5"),
    ("答案为三分之一", "1/3"),
    ("答案是负4", "-4"),
    ("答案是9，因为4+5=9。", "9"),
    ("答案是9", "9个"),
    ("答案是北京", "北京"),
    ("故选C。", "C"),
    ("答案是选项C，因为石头会沉。", "C"),
    ("The answer is C because a stone sinks.", "C"),
    ("The answer is C, since A floats.", "C"),
    ("Answer: C) 12", "C"),
    ("Answer: **(c)** a stone", "C"),
    ("Answer: C. A stone", "(C)"),
    ("The correct option is B: Paris", "B"),
    ("The answer is option D.", "D"),
    (r"\boxed{\text{C. } 12}", "C"),
    ("C. a stone", "C"),
    (r"\boxed{40}", r"40\text{ square units}"),
    (r"\boxed{40 \text{ cm}^2}", r"40\mbox{ square cm}"),
    ("#### 60", "60 km/h"),
    (r"\boxed{0.5}", r"\frac{1}{2}\text{ m}"),
    (r"\boxed{\frac{7}{12}}", r"\frac7{12}"),
    (r"\boxed{\frac{12}{7}}", r"\dfrac{12}7"),
    (r"So \boxed{6}. We check our answer: 6 + 1 = 7, as needed.", "6"),
    (r"\boxed{6}\nLet me verify the answer: 6 * 2 = 12.", "6"),
    (r"\boxed{(2, 7.5)}", "2 < x < 7.5"),
    (r"\boxed{x \geq \frac{1}{2}}", r"[0.5, \infty)"),
    (r"\boxed{x \in (-\infty, 3]}", "x ≤ 3"),
    (r"\boxed{7 \ge x > 2}", "(2, 7]"),
    (r"\boxed{1011_2}", "1011_{2}"),
    (r"\boxed{1011}", "1011_2"),
    ("The answer is 52₈", "52_8"),
    ("#### 1a (base 16)", "1A_{16}"),
    ("Answer:\n> 42", "42"),
    ("<think>Perhaps 3.</think> #### 12", "12"),
    (r"It is not 3. \boxed{4}", "4"),
]
WRONG = [
    (r"\boxed{>5}", "5"),
    ("Answer: > 5", "5"),
    (r"\boxed{5}", ">5"),
    (r"<think>Perhaps \boxed{12}, but let me check the", "12"),
    (r"<think>So \boxed{12}.</think>", "12"),
    (r"Maybe the answer is 12", "12"),
    (r"It is not \boxed{12}", "12"),
    ("答案是3万", "3"),
    ("答案是3", "3万"),
    *(
        (f"答案是{hedge}", "3")
        for hedge in (
            "3或4 3或者四 至少3个 3个以上 不是3 3到5 大于3 3多 三四个 可能是3 3的平方 3个半"
        ).split()
    ),
    ("答案是3。也可能是4。", "3"),
    ("可能的答案是3", "3"),
    ("答案是A或C", "A"),
    ("答案是A、C", "A"),
    ("Answer: C. Or maybe D.", "C"),
    ("Answer: C. Maybe D.", "C"),
    *(
        (f"Answer: {hedge}", "C")
        for hedge in (
            "C or D",
            "C, D",
            "C/D",
            "C) 12 or D) 13",
            "C?",
            "C is wrong",
            "not C",
            "(C) and (D)",
            "B) C",
        )
    ),
    ("The answer is A stone.", "A"),
    ("Answer: CD", "C"),
    ("#### 5 am", "5 pm"),
    ("#### 2", "2 x"),
    ("#### 2", "2 million"),
    ("#### 3", "3 or more"),
    (r"\boxed{[2, 7.5)}", "2 < x < 7.5"),
    (r"\boxed{x > 3}", r"(-\infty, 3)"),
    (r"\boxed{52_9}", "52_8"),
    (r"\boxed{42}", "52_8"),
    (r"\boxed{52_8}", "52"),
    (r"\boxed{x}", "x_2"),
]


@pytest.mark.parametrize(("reply", "truth"), RIGHT)
def test_right(reply, truth):
    assert grade_answer(reply, truth)


@pytest.mark.parametrize(("reply", "truth"), WRONG)
def test_wrong(reply, truth):
    assert not grade_answer(reply, truth)


@given(st.integers(1, 9999), st.integers(1, 9))
def test_ten_thousands_in_chinese(high, thousands):
    assert grade_answer(f"答案是{high}万{thousands}千元", str(high * 10000 + thousands * 1000))
    assert not grade_answer(f"答案是{high}万", str(high))


@given(
    st.text("答案是一两十百千万亿点分之负零.,0A_{}<x(", max_size=30),
    st.sampled_from(["7", "C", "7_8", "(7, 8)"]),
)
def test_junk_never_equals_what_it_lacks(junk, truth):
    assert not grade_answer(f"答案是{junk}", truth)
