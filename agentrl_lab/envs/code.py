"""Write a function, see it run on visible tests, and mend it. Hidden tests then decide.

As in ReTool (Feng et al., 2025), the interpreter's feedback is read and never trained on, and only
the outcome is paid. ReTool runs code to solve maths problems; here the code is itself the answer.
"""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from pydantic import Field

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import MakeEnv, Reply, Turn
from agentrl_lab.envs.registry import EnvSettings, register_env
from agentrl_lab.envs.single_turn import SEAT, opening_messages
from agentrl_lab.exercise import exercise
from agentrl_lab.messages import after_thinking
from agentrl_lab.rewards.unit_tests import extract_code, first_failure, read_tests
from agentrl_lab.tools.sandbox import Sandbox, run_python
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
    sandbox: str = "monty"
    """What runs the programs: `monty`, or a Python file with `run(code)`, such as a container's."""


@exercise("v0_6")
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
    def __init__(
        self, task: Task, settings: CodeSettings, sandbox: Sandbox, system_prompt: str = ""
    ) -> None:
        self.settings, self.sandbox, self.n_attempts = settings, sandbox, 0
        self.visible = read_tests(task, "visible_tests")
        self.hidden = read_tests(task, "hidden_tests")
        query = "\n".join([task.query, *map(str, self.visible)])
        self.messages = opening_messages(replace(task, query=query), system_prompt)

    def reset(self) -> Turn:
        names = ("accuracy", "visible_rate", "overfit_rate", "mended_rate")
        return Turn({SEAT: self.messages}, scores=dict.fromkeys(names, 0.0))

    async def step(self, replies: Mapping[str, Reply]) -> Turn:
        return await in_thread(lambda: self._try(extract_code(after_thinking(replies[SEAT].text))))

    def _try(self, code: str) -> Turn:
        settings, self.n_attempts = self.settings, self.n_attempts + 1
        failure = first_failure(code, self.visible, self.sandbox)
        if failure and self.n_attempts < settings.attempts:
            return Turn({SEAT: [{"role": "user", "content": failure}]})
        visible = not failure
        correct = visible and not first_failure(code, self.hidden, self.sandbox)
        counted = correct if settings.paid_on == "hidden" else True
        scores = {
            "accuracy": correct,
            "visible_rate": visible,
            "overfit_rate": visible and not correct,
            "mended_rate": correct and self.n_attempts > 1,
        }
        reward = code_reward(visible, counted, self.n_attempts, settings.retry_factor)
        return Turn(reward=reward, scores=scores)


def code_envs(config: EnvSettings) -> MakeEnv:
    settings: CodeSettings = config.own_settings
    run = run_python if settings.sandbox == "monty" else load_function(settings.sandbox, "run")
    sandbox = functools.lru_cache(maxsize=256)(run)  # a group often writes one program many times
    return lambda task: CodeEnv(task, settings, sandbox, config.system_prompt)


register_env(
    "code",
    code_envs,
    settings=CodeSettings,
    files=("sandbox",),
    metric="accuracy",
    reads=("system_prompt",),
    scores=("accuracy",),
    hidden_state=lambda config: False,
)
