"""Fuzz a parser that reads a model's text: `python -m tests.fuzz NAME -max_total_time=180`.

It needs `pip install atheris`. No input may raise or take seconds, and each target has a property.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["agentrl_lab"]):
    from agentrl_lab.data import Task
    from agentrl_lab.rewards import Attempt, NoReward, calls, grade_answer
    from agentrl_lab.rewards.llm_judge import read_score
    from agentrl_lab.rewards.programs import find_program
    from agentrl_lab.rewards.text import text_scores
    from agentrl_lab.tools import calculator
    from agentrl_lab.tools.reading import read_calls, split_calls

EXPECTED = '[{"f": {"a": [1, ""], "b": [{"c": ["x"]}]}}, {"name": "f", "arguments": {"a": [1.5]}}]'


def answers(text):
    reply, _, truth = text.partition("\x01")
    grade_answer(reply, truth)
    assert 0 <= text_scores(reply, truth)["f1"] <= 1
    if truth.strip() and "think>" not in truth:
        assert grade_answer(f"### ANSWER: {truth} ###", truth)
    with suppress(NoReward):
        assert 0 <= read_score(reply, 10) <= 1


def tool_calls(text):
    for call in filter(None, read_calls(text)):
        assert [*map(str, read_calls(str(call)))] == [str(call)]
    split_calls(text)
    attempt = Attempt(Task("", EXPECTED), [{"role": "assistant", "content": text}])
    assert 0 <= calls(attempt)["reward"] <= 1


def programs(text):
    assert find_program(text, ["f"]) and find_program(text, ["f"], "def f():\n    'Doc.'\n")


def arithmetic(text):
    assert calculator(text)


# Pieces for the fuzzer to join, with | between them.
TARGETS = {
    answers: "### ANSWER: | ###|\\boxed{|}|\x01|\\frac{1}{2}|3 km/h|三万五|分之|个|$|1,000|e9|^|"
    'The answer is |<answer>|</answer>|</think>|["a", |"]|{"text": |_2|SCORE: |B. |°C| or |٣|½',
    tool_calls: '<tool_call>|</tool_call>|{"name": "f", "arguments": {"a": 1, "b": {"c": "x"}}}|'
    '<tool_call>{"name": "f", "arguments": {"a": [1.5]}}</tool_call>|<think>|</think>|NaN|\\ud800',
    programs: "```python\n|\n```\n|def f():\n    return 1\n|~~~|> |1. |import a\n|class |\\\n",
    arithmetic: "sqrt(|2^|!|1e9|x=|,|round(|15% of |1 1/2|log(|comb(|mod|√|²|factor(|0.|)|/0|-",
}

if __name__ == "__main__":
    (target,) = [each for each in TARGETS if each.__name__ == sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        pieces = [piece.encode() for piece in TARGETS[target].split("|")]
        spelled = ('"' + "".join(f"\\x{byte:02x}" for byte in p[:64]) + '"' for p in pieces)
        Path(corpus, "words").write_text("\n".join(spelled), encoding="utf-8")
        for number, piece in enumerate(pieces):
            Path(corpus, str(number)).write_bytes(piece)
        options = [sys.argv[0], corpus, f"-dict={corpus}/words", "-timeout=10", "-max_len=600"]
        options += sys.argv[2:]
        atheris.Setup(options, lambda data: target(data.decode(errors="ignore")))
        atheris.Fuzz()
