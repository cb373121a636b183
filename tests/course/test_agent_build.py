"""The agent build on chat templates other than the tiny model's."""

from pathlib import Path

import pytest
from transformers import AutoTokenizer

from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.catalogue import PACKAGE, Course
from agentrl_lab.course.grading import grade
from agentrl_lab.minimal.agent import SCHEMAS, result_tokens, run_calls
from agentrl_lab.tools import ToolCall
from agentrl_lab.utils.plugins import load_function

RELEASED = Path(__file__).parents[1] / "fixtures/7154f68/solutions/v0_5/build_agent.py"
REAL = ["HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-4.0-350m"]
CALL = str(ToolCall("calculator", {"expression": "37*29"}))


def test_a_released_answer_still_serves_the_tiny_model_and_is_told_its_fault():
    released, tokenizer = load_function(str(RELEASED), "result_tokens"), pretrained()[1]
    assert released(tokenizer, ["1073", "5"]) == result_tokens(tokenizer, ["1073", "5"])
    verdict = grade(Course.find(PACKAGE).exercises["result_tokens"], RELEASED)
    assert verdict.state == "failed"
    assert "whole system prompt before the result" in verdict.reasons[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize("n_calls", [1, 2])
def test_a_row_is_what_a_real_template_writes(name, n_calls):
    tokenizer = AutoTokenizer.from_pretrained(name)

    def ids(chat):
        options = {"tools": SCHEMAS, "add_generation_prompt": True}
        return tokenizer.apply_chat_template(chat, **options)["input_ids"]

    chat = [{"role": "user", "content": "Ada has 37 boxes of 29 pens. How many pens now?"}]
    reply = [*tokenizer.encode(CALL * n_calls, add_special_tokens=False), tokenizer.eos_token_id]
    results = run_calls(tokenizer.decode(reply, skip_special_tokens=True))
    assert results == ["1073"] * n_calls
    start = ids(chat) + reply
    chat.append({"role": "assistant", "content": CALL * n_calls})
    chat += [{"role": "tool", "content": result} for result in results]
    assert start + result_tokens(tokenizer, results) == ids(chat)
    # The graded tests' templates stand for these, so the fault that they name must be real.
    released = load_function(str(RELEASED), "result_tokens")
    assert "system" in tokenizer.decode(released(tokenizer, results))
