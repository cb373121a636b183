"""Say before a run starts that its replies or its prompts will not fit."""

from dataclasses import replace

from agentrl_lab.base.splits import Data
from agentrl_lab.data.functions import row_tools
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.lifecycle import opening_turn
from agentrl_lab.lm.policy import Policy
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rollout.rollouts import Rollouts
from agentrl_lab.utils.log import log

SHORTEST_THOUGHT = 512  # tokens


def check_prompts(config: RLConfig, data: Data, policy: Policy, rollouts: Rollouts) -> None:
    """Only environments with no state are asked for their prompts."""
    if policy.chat.thinks and rollouts.max_new_tokens < SHORTEST_THOUGHT:
        log.warning(
            f"{config.model} can think before it answers, and rollout.max_new_tokens="
            f"{rollouts.max_new_tokens} may cut that short. Raise it, or try "
            "template_args.enable_thinking=false."
        )
    room = rollouts.collector(policy).max_context - rollouts.max_new_tokens
    for name, split in data.items():
        if split.hidden_state or not (split.train or split.held_out):
            continue

        def n_tokens(task: Task, name: str = name) -> int:
            turn = opening_turn(rollouts.sources[name].make_env, task)
            return max(len(policy.chat.prompt(m, turn.tools or ())) for m in turn.ask.values())

        tasks = split.train + split.held_out
        # A token is at least a byte, so most prompts need not be tokenised.
        spare = room - n_tokens(replace(tasks[0], query="?", history=()))
        if long := [task for task in tasks if _most_tokens(task) > spare and n_tokens(task) > room]:
            log.warning(
                f"{len(long)} of {len(tasks)} prompts leave no room for a reply within "
                f"rollout.max_context, and will not be played. The first is {long[0].source}."
            )


def _most_tokens(task: Task) -> int:
    texts = [task.query, *(message["content"] for message in task.history), str(row_tools(task))]
    return sum(len(text.encode()) for text in texts) + 64 * len(task.history)  # for the headers
