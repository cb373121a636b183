"""Compare the calls that a model made with those that its row expects. None of them is run."""

from typing import Any

import regex

from agentrl_lab.data.functions import OneOf, expected_calls, offers_tools, row_tools
from agentrl_lab.data.tasks import Task
from agentrl_lab.errors import UserError
from agentrl_lab.messages import after_thinking
from agentrl_lab.rewards.protocol import Attempt
from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.reading import read_calls

FOR_THE_NAME = 0.25  # of a call's credit. Its arguments earn the rest.
# BFCL's checker ignores these in a text. Within a number, they count here.
IGNORED = regex.compile(r"""[\s,_*^'"]|(?<!\d)[./](?!\d)|[./]$|(?<=\w)-|-(?!\d)""")


def expects_calls(task: Task) -> bool:
    return expected_calls(task.ground_truth) is not None and offers_tools(task.info)


def call_scores(attempt: Attempt) -> dict[str, float]:
    """`reward` gives partial credit, and `accuracy` none."""
    from scipy.optimize import linear_sum_assignment

    expected = expected_calls(attempt.task.ground_truth)
    if expected is None and attempt.task.ground_truth.startswith(("[", "{")):
        raise UserError(
            f"cannot read {attempt.task.ground_truth!r:.100} as calls. Write "
            '[{"name": NAME, "arguments": {...}}], or [] for no call.'
        )
    made = [call for reply in attempt.replies for call in read_calls(reply)]
    if not (made and expected):  # A row whose answer is words expects no call.
        has_answered = after_thinking(attempt.response).strip() and not attempt.truncated
        right = float(bool(has_answered) and not (made or expected))
        return {"reward": right, "accuracy": right, "right_tool_rate": right}

    schemas = {tool["function"]["name"]: tool["function"] for tool in row_tools(attempt.task)}
    if schemas:  # a call of a tool that was not offered is as good as malformed
        made = [call if call and call.name in schemas else None for call in made]
    credits = [[_credit(call, e, schemas.get(e.name, {})) for e in expected] for call in made]
    # Parallel calls have no order, so each is paired with the expected call that suits it best.
    paired = [credits[i][j] for i, j in zip(*linear_sum_assignment(credits, True), strict=True)]
    count = max(len(made), len(expected))  # so a call too many costs as much as one too few
    return {
        "reward": sum(paired) / count,
        "accuracy": float(paired.count(1) == count),
        "right_tool_rate": sum(map(bool, paired)) / count,
    }


def _credit(call: ToolCall | None, expected: ToolCall, schema: dict[str, Any]) -> float:
    if call is None or call.name != expected.name:
        return 0.0
    parameters = schema.get("parameters")
    properties = parameters.get("properties") if isinstance(parameters, dict) else None
    defaults = {k: v.get("default") for k, v in (properties or {}).items() if isinstance(v, dict)}
    verdicts = _verdicts(call.arguments, expected.arguments, defaults, loosely=False)
    right = sum(verdicts) / len(verdicts) if verdicts else 1.0
    return FOR_THE_NAME + (1 - FOR_THE_NAME) * right


def _verdicts(
    given: dict[str, Any], expected: dict[str, Any], defaults: dict[str, Any], loosely: bool
) -> list[bool]:
    """One for each argument that either side has. One that is left out has its default, or null."""
    verdicts = []
    for name in given | expected:
        default, value = defaults.get(name), given.get(name)
        wanted = expected.get(name, default)
        if isinstance(wanted, OneOf):
            if not (value is None and wanted.is_optional):
                verdicts.append(_same(value, wanted, loosely))
        else:
            value, wanted = (default if each is None else each for each in (value, wanted))
            if not (_same(value, default, loosely) and _same(wanted, default, loosely)):
                verdicts.append(_same(value, wanted, loosely))
    return verdicts


def _same(value: Any, wanted: Any, loosely: bool) -> bool:
    """Types count: 5 is 5.0, but it is not "5", and 1 is not true."""
    match value, wanted:
        case _, OneOf(values):
            return any(_same(value, each, loosely=True) for each in values)
        case dict(), dict():
            return all(_verdicts(value, wanted, {}, loosely))
        case list(), list() | tuple():
            pairs = zip(value, wanted, strict=False)
            return len(value) == len(wanted) and all(_same(a, b, loosely) for a, b in pairs)
        case str(), str() if loosely:
            return IGNORED.sub("", value).casefold() == IGNORED.sub("", wanted).casefold()
    return isinstance(value, bool) == isinstance(wanted, bool) and bool(value == wanted)
