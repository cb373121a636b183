"""Write a function, see it run on visible tests, and mend it. Hidden tests then decide.

As in ReTool (Feng et al., 2025), the interpreter's feedback is read and never trained on, and only
the outcome is paid. ReTool runs code to solve maths problems; here the code is itself the answer.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal

from pydantic import Field, field_validator

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import MakeEnv, Reply, Turn, unseen_event
from agentrl_lab.envs.registry import EnvSettings, register_env
from agentrl_lab.envs.single_turn import SEAT, opening_messages
from agentrl_lab.exercise import exercise
from agentrl_lab.messages import after_thinking
from agentrl_lab.rewards.programs import find_program
from agentrl_lab.rewards.unit_tests import Suite, read_suite, reference_solution
from agentrl_lab.utils.event_loop import in_thread
from agentrl_lab.utils.plugins import load_function
from agentrl_lab.utils.settings import Settings


class CodeSettings(Settings):
    attempts: int = Field(default=2, ge=1)
    """Programs that an episode may try. The last, or the first that passes the visible tests, is
    its answer."""
    retry_factor: float = Field(default=0.9, gt=0, le=1)
    """Each attempt after the first multiplies the reward by this."""
    paid_on: Literal["hidden", "visible"] = "hidden"
    """The tests that decide the reward. With `visible`, a wrong program can earn it."""
    sandbox: str = "wasm"
    """What runs the programs: `wasm`, or a Python file with `run(code)`, such as a container's."""

    @field_validator("sandbox")
    @classmethod
    def _as_stored_by_1_0(cls, name: str) -> str:
        return "wasm" if name == "monty" else name


@exercise("v0_5")
def code_turn(
    visible_failure: str, hidden_failure: str, n_attempts: int, attempts: int, retry_factor: float
) -> Turn:
    """The code environment's move, after a program has been tested.

    If a visible test failed and an attempt is left, the seat `SEAT` is asked again with a list of
    one message, `{"role": "user", "content": visible_failure}`. That turn has no reward or scores.

    Otherwise the episode ends. The agent must learn nothing about the hidden tests, not even by
    getting another attempt. A program that passes both sets is correct, and earns 1, multiplied by
    `retry_factor` for each attempt after the first. Any other earns 0. The scores, each 1 or 0, are
    `accuracy` (correct), `visible_rate` (passes the visible tests), `overfit_rate` (passes only
    those) and `mended_rate` (correct, but not in the first attempt).

    Args:
        visible_failure: how a test in the prompt failed, or "" if all passed.
        hidden_failure: the same for the tests that the agent never sees.
        n_attempts: the programs so far, this one included.
        attempts: the most that are allowed.
    """
    if visible_failure and n_attempts < attempts:
        return Turn({SEAT: [{"role": "user", "content": visible_failure}]})
    visible = not visible_failure
    correct = visible and not hidden_failure
    scores = {
        "accuracy": correct,
        "visible_rate": visible,
        "overfit_rate": visible and not correct,
        "mended_rate": correct and n_attempts > 1,
    }
    return Turn(reward=correct * retry_factor ** (n_attempts - 1), scores=scores)


class CodeEnv:
    """`test(suite, program, tests)` gives the first failure, or "" if there is none."""

    def __init__(
        self, task: Task, settings: CodeSettings, test: Callable[..., str], system_prompt: str = ""
    ) -> None:
        self.settings, self.test, self.n_attempts = settings, test, 0
        self.suite = read_suite(task)
        query = "\n".join([task.query, *self.suite.shown])
        self.messages = opening_messages(replace(task, query=query), system_prompt)

    def reset(self) -> Turn:
        names = ("accuracy", "visible_rate", "overfit_rate", "mended_rate")
        return Turn({SEAT: self.messages}, scores=dict.fromkeys(names, 0.0))

    async def step(self, replies: Mapping[str, Reply]) -> Turn:
        return await in_thread(lambda: self._try(after_thinking(replies[SEAT].text)))

    def _try(self, reply: str) -> Turn:
        settings, suite, self.n_attempts = self.settings, self.suite, self.n_attempts + 1
        program = tuple(find_program(reply, suite.names, suite.starter))
        visible = self.test(suite, program, suite.visible)
        hidden = "" if visible else self.test(suite, program, suite.hidden)
        rules = self.n_attempts, settings.attempts, settings.retry_factor
        turn = code_turn(visible, hidden, *rules)
        if settings.paid_on == "visible":
            turn = replace(turn, reward=code_turn(visible, "", *rules).reward)
        return replace(turn, log=[unseen_event(visible or hidden)] if visible or hidden else [])


def code_envs(config: EnvSettings) -> MakeEnv:
    settings: CodeSettings = config.own_settings
    sandbox = None if settings.sandbox == "wasm" else load_function(settings.sandbox, "run")

    @functools.lru_cache(maxsize=1024)  # a group often writes one program many times
    def test(suite: Suite, program: tuple[str, ...], tests: tuple[str, ...]) -> str:
        return suite.first_failure(program, tests, sandbox)

    return lambda task: CodeEnv(task, settings, test, config.system_prompt)


def _reference(task: Task) -> str:
    solution = reference_solution(task)
    return solution if "```" in solution or not solution else f"```python\n{solution}\n```"


register_env(
    "code",
    code_envs,
    settings=CodeSettings,
    files=("sandbox",),
    check_row=read_suite,
    reference=_reference,
    metric="accuracy",
    reads=("system_prompt",),
    scores=("accuracy",),
    hidden_state=lambda config: False,
)
