import copy

import pytest

from agentrl_lab.data import Task
from agentrl_lab.errors import UserError
from agentrl_lab.lm.chat import Chat
from agentrl_lab.rewards import NoReward
from agentrl_lab.rewards.rubric import RubricJudge, RubricSettings, criteria, judge_prompt
from agentrl_lab.tasks import favours

pytestmark = pytest.mark.usefixtures("no_charts")


def test_a_rubric_is_read_from_each_row():
    judge = RubricJudge.load(RubricSettings(model="tiny-agent"), "cpu")
    greeting, reason, thanks = favours.CRITERIA
    rubrics = [
        [greeting, thanks],
        f"{greeting}\r\n\r\n{thanks}",
        {greeting: 3, thanks: 1, reason: None},
    ]
    query = "Ask Ada for the cup, to use at the park."
    tasks = [Task(query, "", info={"rubric": rubric}) for rubric in rubrics]
    assert judge.score(tasks, ["Hello Ada. I need the cup."] * 3) == [0.5, 0.5, 0.75]
    assert judge.score(tasks[:1], ["cat " * 3000]) == [0]
    assert judge_prompt(tasks[0], '"\nIs it? Yes', "Q")[0]["content"].count("\n") == 2
    for rubric in (
        None,
        5,
        {"Q": -1},
        {"Q": "much"},
        [{"criterion": "Q"}],
        '[{"Q": 1',
        [["Q", -1]],
    ):
        with pytest.raises(UserError, match="needs a `rubric` column"):
            criteria(Task("", "", info={"rubric": rubric}))


@pytest.mark.parametrize(
    "rubric",
    [
        [{"criterion": "Polite?", "points": 3}, {"criterion": "Boasts?", "points": -2}],
        '[{"description": "Polite?", "weight": 3}, {"description": "Boasts?", "weight": -2}]',
        '{"Polite?": 3, "Boasts?": -2}',
        "{'Polite?': 3, 'Boasts?': -2}",
    ],
)
def test_a_fault_keeps_its_negative_weight(rubric):
    assert criteria(Task("", "", info={"rubric": rubric})) == {"Polite?": 3, "Boasts?": -2}


def test_a_judge_that_would_say_neither_word_pays_nothing():
    judge = RubricJudge.load(RubricSettings(model="tiny", questions="What is 2+3?"), "cpu")
    assert isinstance(judge.score([Task("What is 4+4?", "")], ["8"])[0], NoReward)


@pytest.mark.parametrize(
    "invitation",
    [
        "{% if enable_thinking is false %}<think></think>{% endif %}",
        "<think>",
        "{# it writes <think> itself #}",
    ],
)
def test_a_thinking_judge_is_read_after_its_thinking(invitation):
    judge = RubricJudge.load(RubricSettings(model="tiny-agent"), "cpu")
    chat = judge.judge.chat
    tokenizer = copy.deepcopy(chat.tokenizer)
    tokenizer.chat_template += "{% if add_generation_prompt %}" + invitation + "{% endif %}"
    judge.judge.chat = Chat(tokenizer, options=chat.template.options)
    prompt = tokenizer.decode(judge._prompt(Task("Q", ""), "A", "Good?"))
    assert prompt.rstrip().endswith("</think>") and prompt.count("<think>") == 1
