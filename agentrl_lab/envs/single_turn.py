"""One seat, one question, one reply: the environment of RLVR and RLHF."""

from collections.abc import Mapping

from agentrl_lab.data.accepted import accepted_answers
from agentrl_lab.data.functions import expected_calls, first_choice, row_tools
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Reply, Turn, dropped_turn
from agentrl_lab.envs.registry import ChatTools, register_env
from agentrl_lab.messages import Message
from agentrl_lab.rewards.adapters import as_reward
from agentrl_lab.rewards.function_calls import expects_calls
from agentrl_lab.rewards.protocol import Attempt, RewardFunction
from agentrl_lab.rewards.registry import answer
from agentrl_lab.rewards.scorer import Scorer
from agentrl_lab.tools.calls import ToolCall

SEAT = "assistant"
NO_TOOL_FITS = "None of my tools can do that."


class SingleTurnEnv:
    """Ask a task's query and pay what the reward function says of the reply, or with none, 0."""

    def __init__(
        self, task: Task, reward: RewardFunction | None = answer, system_prompt: str = ""
    ) -> None:
        self.task, self.reward = task, reward
        self.messages = opening_messages(task, system_prompt)

    def reset(self) -> Turn:
        return Turn(ask={SEAT: self.messages}, tools=row_tools(self.task))

    def step(self, replies: Mapping[str, Reply]) -> Turn:
        reply = replies[SEAT]
        messages: list[Message] = [*self.messages, {"role": "assistant", "content": reply.text}]
        attempt = Attempt(self.task, messages, reply.n_tokens, reply.truncated)
        # Accuracy is logged whatever the reward, so that a reward that drifts from it shows.
        scores = {"accuracy": answer(attempt)} if self.task.ground_truth else {}
        if not self.reward:
            return Turn(scores=scores)
        (paid,) = Scorer([as_reward(self.reward)]).score([attempt])
        if paid.failure is not None:
            return dropped_turn(paid.failure)
        return Turn(reward=sum(paid.rewards), scores=scores)


def opening_messages(task: Task, system_prompt: str = "") -> list[Message]:
    """A task as chat messages. Its own system message, if it has one, wins over `system_prompt`."""
    messages: list[Message] = [*task.history, {"role": "user", "content": task.query}]
    if system_prompt and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system_prompt})
    return messages


def labelled_reply(task: Task, messages: list[Message]) -> str:
    """The row's calls, or else its answer."""
    if expects_calls(task):
        calls = expected_calls(task.ground_truth) or []
        written = [ToolCall(call.name, first_choice(call.arguments)) for call in calls]
        return "".join(map(str, written)) or NO_TOOL_FITS
    return next(iter(accepted_answers(task.ground_truth)), "")


register_env(
    "single_turn",
    lambda config: lambda task: SingleTurnEnv(task, None, config.system_prompt),
    pays=False,
    reads=("system_prompt",),
    scores=None,
    one_turn=True,
    check_row=row_tools,
    expert=labelled_reply,
    hidden_state=lambda config: False,
    chat_tools=lambda config: ChatTools(None, [], config.system_prompt),
)
