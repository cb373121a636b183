import pytest
from hypothesis import given
from hypothesis import strategies as st

from translations.agreement import differences
from translations.messages import translate_diagram, translate_page

ENGLISH = "The **gain** $G_t$ of `gae` is −0.5, in 64% of 2 million [runs](a.md#b)."
CHINESE = "在 200 万次[运行](a.md#b)的 64% 中，`gae` 的**增益**（gain）$G_t$ 是 −0.5。"


def test_the_order_and_the_words_may_change():
    assert differences(ENGLISH, CHINESE) == []
    assert differences(r"$$x = \text{reward}$$", r"$$x = \text{奖励}$$") == []
    assert differences("```\nls  # list\n```", "```\nls  # 列出\n```") == []


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("64%", "46%", "lacks the number 64%"),
        ("64%", "64", "lacks the number 64%"),
        ("−0.5", "0.5", "lacks the number −0.5"),
        ("200 万", "20 万", "lacks the number 2000000"),
        ("G_t", "G_0", "lacks the formula $G_t$"),
        ("a.md#b", "a.md", "lacks the link a.md#b"),
        ("`gae`", "`GAE`", "lacks the code `gae`"),
        ("在 200", "## 在 200", "adds the mark ##"),
        ("**（gain）$G_t$", "（gain）**是 $G_t$", "A * is shown"),
    ],
)
def test_each_disagreement_is_named(right, wrong, fault):
    assert any(fault in line for line in differences(ENGLISH, CHINESE.replace(right, wrong)))


def test_a_command_may_not_change():
    assert differences("```\nls  # list\n```", "```\ndir  # 列出\n```")


@given(st.text(st.sampled_from('ab 1.,%−$`*|#\n[]()<>"\\=') | st.characters(codec="utf-8")))
def test_any_text_agrees_with_itself_and_survives_translation(text):
    assert differences(text, text) == []
    assert translate_page(text, str) == text == translate_diagram(text, str)


def test_only_prose_is_a_message():
    page = "# Title\n\n$$ab = c$$\n\n```\nrun it\n\nagain\n```\n\n- one\n- two\n\n</details>\n"
    upper = page.replace("Title", "TITLE").replace("- one\n- two", "- ONE\n- TWO")
    assert translate_page(page, str.upper) == upper
    graph = 'a [label="one\\"s"]; b [label=<<table><tr><td></td><td id="x">two</td></tr></table>>]'
    upper = graph.replace('one\\"s', 'ONE\\"S').replace("two", "TWO")
    assert translate_diagram(graph, str.upper) == upper
