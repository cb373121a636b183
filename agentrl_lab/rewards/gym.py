"""reasoning-gym's own scorers, kept from running a reply as Python."""

import base64
import pickle
import re
from pathlib import Path

from agentrl_lab.errors import UserError
from agentrl_lab.rewards.adapters import original_row
from agentrl_lab.rewards.markers import final_text
from agentrl_lab.rewards.protocol import Attempt
from agentrl_lab.rewards.registry import register_reward
from agentrl_lab.utils.worker import StartError, Worker

TIME_LIMIT = 10.0  # seconds of processor time for one reply
ANSWER = re.compile(r"### ANSWER:(.*)###|<answer>(.*)</answer>", re.DOTALL)
_worker = Worker(Path(__file__).with_name("gym_worker.py"))


@register_reward
def reasoning_gym(attempt: Attempt) -> float:
    """The task's own scorer, on the answer in our format or theirs, or else on the whole reply."""
    text = final_text(attempt.response)
    stated = ANSWER.search(text, max(text.rfind("### ANSWER:"), text.rfind("<answer>"), 0))
    reply = (stated[1] or stated[2] or "").strip() if stated else text
    # Not JSON, which would turn the tuples and sets that scorers compare into lists.
    entry = base64.b64encode(pickle.dumps(original_row(attempt.task))).decode()
    try:
        score = _worker.ask(reply, entry, seconds=TIME_LIMIT)
    except StartError as error:
        raise UserError(f'{error}. Try: pip install "agentrl-lab[reasoning-gym]"') from error
    if isinstance(score, str):
        raise UserError(score)
    return score or 0.0
