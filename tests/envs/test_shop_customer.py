"""The shop with a customer, and the orders that have none."""

import random
from dataclasses import replace

import pytest

from agentrl_lab.course.clerks import call, dialogue, say
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Reply
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.errors import UserError
from agentrl_lab.tasks.shop.env import JudgedOrder
from agentrl_lab.tasks.shop.orders import read_shelf
from agentrl_lab.tasks.shop.visits import (
    QUESTION,
    careful_clerk,
    hurried_clerk,
    shy_clerk,
    visit_chats,
    visit_tasks,
)
from agentrl_lab.tools.toolbox import ToolSettings
from agentrl_lab.utils.event_loop import settled, wait_for_all

VISIT = Task("Ada wants the kite.", "kite=0 drum=3", "row 7", info={"wishes_named": 1})


def play(task, replies):
    env = JudgedOrder(task, ToolSettings())
    wait_for_all([settled(env.reset())])
    return [wait_for_all([settled(env.step({SEAT: Reply(text, 1)}))])[0] for text in replies]


def test_a_clerk_who_asks_is_told_and_paid():
    asked, _, last = play(VISIT, [QUESTION, *call("sell", "drum"), *say("drum")])
    assert asked.ask == {SEAT: [{"role": "user", "content": "Then the drum."}]}
    assert (asked.reward, asked.scores) == (0, {"questions": 1})
    assert (last.reward, last.scores["accuracy"], last.scores["satisfaction"]) == (1, 1, 0.5)


def test_an_empty_sale_satisfies_the_customer_and_nobody_else():
    _, last = play(VISIT, call("sell", "kite") + say("kite"))
    assert (last.reward, last.scores["accuracy"], last.scores["satisfaction"]) == (0, 0, 1)


def test_a_third_question_ends_the_visit_with_no_report():
    *answered, last = play(VISIT, [QUESTION] * 3)
    assert all(turn.ask for turn in answered) and (last.ask, last.reward) == ({}, -0.5)


def test_a_reply_with_a_call_is_no_question():
    (turn,) = play(VISIT, [QUESTION + call("stock", "kite")[0]])
    assert turn.ask == {SEAT: [{"role": "tool", "content": "0"}]}


def test_a_row_without_the_column_has_no_customer():
    (turn,) = play(replace(VISIT, info={}), [QUESTION])
    assert (turn.ask, turn.reward, "satisfaction" in turn.scores) == ({}, -0.5, False)


@pytest.mark.parametrize("named", [0, 3, "one", 1.5, [1]])
def test_a_bad_count_of_named_wishes_names_its_row(named):
    with pytest.raises(UserError, match="row 7: wishes_named"):
        play(replace(VISIT, info={"wishes_named": named}), [])


def test_held_out_visits_share_no_opening_and_no_pair_with_training():
    held_out, training = (visit_tasks(2000, held_out=side) for side in (True, False))
    for key in (lambda task: task.query, lambda task: frozenset(read_shelf(task))):
        assert set(map(key, held_out)).isdisjoint(map(key, training))
    assert all(task.query.count(" the ") == 1 for task in held_out)


def test_every_demonstration_is_what_the_environment_would_answer():
    tasks = visit_tasks(60, held_out=False)
    chats = visit_chats(60, held_out=False, clerks=[hurried_clerk, shy_clerk, careful_clerk])
    for task, chat in zip(tasks, chats, strict=True):
        *turns, last = play(task, [message["content"] for message in chat.messages[1::2]])
        assert [turn.ask[SEAT][0] for turn in turns] == chat.messages[2::2]
        assert (last.ask, last.scores["false_report_rate"]) == ({}, 0)
    assert any(QUESTION in str(chat.messages) for chat in chats)


def test_a_dialogue_shortens_exact_calls():
    lines = dialogue(hurried_clerk({"kite": 0, "drum": 3}, random.Random(1))).splitlines()
    assert [line.split(maxsplit=1) for line in lines[:4]] == [
        ["clerk", "stock(kite)"],
        ["tool", "0"],
        ["clerk", QUESTION],
        ["customer", "Then the drum."],
    ]
