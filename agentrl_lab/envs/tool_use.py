"""An agent with tools: it calls them for as long as it likes, and then answers."""

import re
from collections import Counter
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from typing import Any

from agentrl_lab.data.functions import row_tools
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Closable, MakeEnv, Reply, Turn
from agentrl_lab.envs.registry import ChatTools, EnvSettings, register_env
from agentrl_lab.envs.single_turn import SEAT, opening_messages
from agentrl_lab.errors import UserError, suggest
from agentrl_lab.exercise import exercise
from agentrl_lab.lm.tool_text import describe_tools
from agentrl_lab.messages import Message
from agentrl_lab.rewards.answers import grade_answer
from agentrl_lab.rewards.function_calls import expects_calls
from agentrl_lab.rewards.protocol import Attempt
from agentrl_lab.rewards.registry import answer
from agentrl_lab.tools.demonstrations import as_calculator_use, is_worked_solution
from agentrl_lab.tools.reading import read_calls
from agentrl_lab.tools.toolbox import FAILURES, Observation, Toolbox
from agentrl_lab.utils.event_loop import settled

ANSWER_FORMAT = "### ANSWER: x ###"
_FIELD = re.compile(r"\{(\{\w+\})\}|\{([A-Za-z_]\w*)\}")


@exercise("v0_5")
def tool_turn(reply: str, observations: list[Observation], truth: str) -> Turn:
    """The tool environment's move, after a reply's calls have been run.

    A reply that made calls, even failed ones, is not final, whatever else it says. The seat `SEAT`
    is asked again with a list of messages, `{"role": "tool", "content": text}` for each call in
    order. The scores are `tool_calls`, how many it made, and `tool_errors`, how many failed, even
    if that is 0.

    A reply with no call is final, so nobody is asked. Its one score is `accuracy`: 1.0 or 0.0 by
    `grade_answer(reply, truth)`. With no truth there is no score.

    The turn's reward stays 0. A separate reward function pays, once the episode is over.

    Args:
        reply: what the model wrote.
        observations: one for each call in the reply, with its `text`, and with a `failure` that is
            None if the call worked. Leave the list unchanged.
        truth: the right answer, or "" if the task has none.
    """
    if not observations:
        return Turn(scores={"accuracy": float(grade_answer(reply, truth))} if truth else {})
    results: list[Message] = [{"role": "tool", "content": each.text} for each in observations]
    errors = sum(each.failure is not None for each in observations)
    return Turn({SEAT: results}, scores={"tool_calls": len(results), "tool_errors": errors})


class ToolEnv:
    """One task, with tools. `system_prompt` is a template, as `fill_prompt` describes."""

    def __init__(
        self,
        task: Task,
        toolbox: Toolbox,
        system_prompt: str = "",
        fields: Mapping[str, str] | None = None,
    ) -> None:
        self.task, self.toolbox = task, toolbox.with_state(task)
        system, lists_tools = fill_prompt(system_prompt, toolbox, fields or {})
        self.messages = opening_messages(task, system)
        listed = lists_tools and self.messages[0]["content"] == system
        self.schemas = [] if listed else toolbox.schemas
        self.said: list[Message] = []

    def reset(self) -> Turn:
        counts = ["tool_calls", "tool_errors", *(f"tool_errors/{kind}" for kind in FAILURES)]
        scores = dict.fromkeys(counts, 0.0)
        scores |= {"accuracy": 0.0} if self.task.ground_truth else {}
        return Turn({SEAT: self.messages}, scores=scores, tools=self.schemas)

    async def step(self, replies: Mapping[str, Reply]) -> Turn:
        text = replies[SEAT].text
        calls, self.said = read_calls(text), [*self.said, {"role": "assistant", "content": text}]
        if expects_calls(self.task) and not (calls and self.toolbox.can_run(calls)):
            # With no code behind a row's tools, the calls are the answer.
            attempt = Attempt(self.task, self.said, truncated=replies[SEAT].truncated)
            return Turn(scores={"accuracy": answer(attempt), "tool_calls": len(calls)})
        observations = await self.toolbox.run(calls)
        turn = tool_turn(text, observations, self.task.ground_truth)
        kinds = Counter(f"tool_errors/{each.failure}" for each in observations if each.failure)
        return replace(turn, scores={**turn.scores, **kinds})

    @property
    def state(self) -> dict[str, Any]:
        """This episode's instance of each class of tools, by the name of the class."""
        return self.toolbox.instances

    def close(self) -> Awaitable[None]:
        return _all_done(
            [each.close() for each in self.state.values() if isinstance(each, Closable)]
        )


async def _all_done(pending: list[Any]) -> None:
    for each in pending:
        await settled(each)


def fill_prompt(template: str, toolbox: Toolbox, own: Mapping[str, str]) -> tuple[str, bool]:
    """Fill in `{tools}`, `{tool_names}`, `{answer_format}` and the user's own fields.

    `{{word}}` gives `{word}`, and all other braces stay, so that JSON needs no escaping.

    Returns:
        The text, and whether it lists the tools, so that the chat template need not.
    """
    fields = {
        "tools": describe_tools(toolbox.schemas) if toolbox.schemas else "",
        "tool_names": ", ".join(toolbox.names) or "none",
        "answer_format": ANSWER_FORMAT,
        **own,
    }
    used = {name for _, name in _FIELD.findall(template) if name}
    if name := min(used - fields.keys(), default=None):
        raise UserError(
            f"system_prompt has no field {{{name}}}. {suggest(name, fields)} Give it a value with "
            f"prompt_fields.{name}, or write {{{{{name}}}}} to keep the braces."
        )
    text = _FIELD.sub(lambda match: match[1] or fields[match[2]], template)
    return text.strip(), not used.isdisjoint({"tools", "tool_names"})


def tool_envs(config: EnvSettings) -> MakeEnv:
    toolbox = Toolbox.load(config.tools)
    fill_prompt(config.system_prompt, toolbox, config.prompt_fields)  # so a bad field fails early

    def make_env(task: Task) -> ToolEnv:
        own = toolbox.offering(schemas) if (schemas := row_tools(task)) else toolbox
        return ToolEnv(task, own, config.system_prompt, config.prompt_fields)

    return make_env


def _chat_tools(config: EnvSettings) -> ChatTools | None:
    toolbox = Toolbox.load(config.tools)
    system, listed = fill_prompt(config.system_prompt, toolbox, config.prompt_fields)
    schemas = [] if listed else toolbox.schemas
    return None if toolbox.classes else ChatTools(toolbox, schemas, system)


def _with_calls(messages: list[Message]) -> list[Message]:
    """A demonstration, with a worked solution's calculations as calls."""
    *prompt, last = messages
    is_worked = is_worked_solution(last["content"])
    return [*prompt, *as_calculator_use(last["content"])] if is_worked else messages


register_env(
    "tools",
    tool_envs,
    pays=False,
    metric="accuracy",
    reads=("system_prompt", "prompt_fields", "tools"),
    scores=("accuracy", "tool_calls", "tool_errors"),
    hidden_state=lambda config: bool(Toolbox.load(config.tools).classes),
    chat_tools=_chat_tools,
    check_row=row_tools,
    demonstration=_with_calls,
)
