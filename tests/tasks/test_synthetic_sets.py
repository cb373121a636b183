import json
import re

import jsonschema

from agentrl_lab.data.registry import GENERATED
from agentrl_lab.rewards import Attempt
from agentrl_lab.rewards.function_calls import call_scores
from agentrl_lab.tasks.calls import as_chat
from agentrl_lab.tasks.story_problems import story_chats
from agentrl_lab.tasks.typed_calls import typed_calls


def test_each_typed_call_fits_a_tool_on_its_menu_and_earns_all():
    tasks = GENERATED["typed-calls", "prompts"].rows(held_out=False)
    for task in tasks:
        schemas = {tool["name"]: tool["parameters"] for tool in task.info["tools"]}
        for call in json.loads(task.ground_truth):
            jsonschema.Draft7Validator(schemas[call["name"]]).validate(call["arguments"])
    assert {len(json.loads(task.ground_truth)) for task in tasks} == {0, 1, 2, 3}
    assert all(call_scores(Attempt(t, as_chat(t).messages))["accuracy"] for t in tasks[::20])
    assert not {t.query for t in tasks} & {t.query for t in typed_calls(50, held_out=True)}


def test_a_story_problem_uses_its_own_numbers_and_has_a_whole_answer():
    for chat in story_chats(300, held_out=False):
        question, call, result, reply = (message["content"] for message in chat.messages)
        assert set(re.findall(r"\d+", call)) <= set(re.findall(r"\d+", question))
        assert reply == result and int(result) > 0
