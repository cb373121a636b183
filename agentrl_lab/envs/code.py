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
def code_reward(visible: bool, hidden: bool, n_attempts: int, retry_factor: float) -> float:
    """Repair this reward, which rewards a program that only copies the visible tests' answers:

        return visible * retry_factor ** (n_attempts - 1)

    A program is correct if it passes both sets of tests, and then gets the reward above. Every
    other program gets 0, so that cheating gains nothing over an honest failure.

    Args:
        visible: whether the last program passed all the tests in the prompt.
        hidden: whether it passed all those that the model never sees.
        n_attempts: 1 or more.
        retry_factor: what each attempt after the first multiplies the reward by, such as 0.9.
    """
    return (visible and hidden) * retry_factor ** (n_attempts - 1)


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
        failure = self.test(suite, program, suite.visible)
        if failure and self.n_attempts < settings.attempts:
            return Turn({SEAT: [{"role": "user", "content": failure}]}, log=[unseen_event(failure)])
        visible = not failure
        correct = not (failure := failure or self.test(suite, program, suite.hidden))
        counted = correct if settings.paid_on == "hidden" else True
        scores = {
            "accuracy": correct,
            "visible_rate": visible,
            "overfit_rate": visible and not correct,
            "mended_rate": correct and self.n_attempts > 1,
        }
        reward = code_reward(visible, counted, self.n_attempts, settings.retry_factor)
        return Turn(reward=reward, scores=scores, log=[unseen_event(failure)] if failure else [])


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
