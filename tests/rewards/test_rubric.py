import pytest

from agentrl_lab.data import Task
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.rubric import RubricJudge, RubricSettings, judge_prompt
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
    for rubric in (None, 5, {"Q": -1}, {"Q": "much"}):
        with pytest.raises(UserError, match="needs a `rubric` column"):
            judge.criteria(Task("", "", info={"rubric": rubric}))
