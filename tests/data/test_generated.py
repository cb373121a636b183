import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.data import Task
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.tasks.instructions import is_followed
from agentrl_lab.tasks.split import is_held_out
from agentrl_lab.tasks.stories.judge import story_preferences, story_quality

TITLE = "Write about the fox in the park."


@pytest.mark.parametrize(
    "key", [key for key in GENERATED if key[0] in ("instructions", "stories")], ids=str
)
@pytest.mark.parametrize("held_out", [False, True])
def test_every_turn_keeps_to_its_side_of_the_split(key, held_out):
    rows = GENERATED[key].generate(500, held_out=held_out)
    tasks = [row if isinstance(row, Task) else row.task for row in rows]
    earlier = [m["content"] for task in tasks for m in task.history if m["role"] == "user"]
    assert {is_held_out(query) for query in earlier + [task.query for task in tasks]} == {held_out}


@pytest.mark.parametrize(
    ("story", "quality"),
    [
        ("The happy fox sings in the park. The fox is very kind.", 2),
        ("The fox is not sad. The fox is not brave. The fox is tall.", 0),
        ("The happy owl sings in the park. The rude fox sings in the cave.", -2),
        ("The fox is kind. The fox is kind. The fox is very kind.", -1),
        ("The fox finds a red hat. " * 4 + "The fox is kind.", -2),
        ("The fox is kind. happy happy", -1),
        ("", -2),
    ],
)
def test_the_judge(story, quality):
    assert story_quality(TITLE, story) == quality


@given(st.text())
def test_the_judge_pays_nothing_for_junk(text):
    assert story_quality(TITLE, text) < 0


def test_labels_mostly_follow_the_judge():
    leads = [
        story_quality(pair.task.query, pair.chosen) - story_quality(pair.task.query, pair.rejected)
        for pair in story_preferences(2000, held_out=False)
    ]
    assert all(leads)
    assert 0.9 < sum(lead > 0 for lead in leads) / len(leads) < 0.96


@pytest.mark.parametrize(
    ("instruction", "reply", "followed"),
    [
        ("Name two animals.", "Sure: owl fox.", True),
        ("Name two animals.", "Sure: owl owl.", False),
        ("Name two animals.", "Sure: owl red.", False),
        ("Name two animals.", "Sure: owl fox fox.", False),
        ("Repeat these words: cat dog", "Sure: cat dog.", True),
        ("Repeat these words: cat dog", "Sure: dog cat.", False),
    ],
)
def test_following_an_instruction(instruction, reply, followed):
    assert is_followed(instruction, reply, "Sure: cat dog.") == followed
