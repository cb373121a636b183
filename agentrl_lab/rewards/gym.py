"""reasoning-gym's own scorers, kept from running a reply as Python."""

import base64
import pickle
from pathlib import Path

from agentrl_lab.errors import UserError
from agentrl_lab.rewards.adapters import original_row
from agentrl_lab.rewards.protocol import Attempt
from agentrl_lab.rewards.registry import register_reward
from agentrl_lab.rewards.shaping import formatted_answer
from agentrl_lab.utils.worker import StartError, Worker

TIME_LIMIT = 10.0  # seconds of processor time for one reply
_worker = Worker(Path(__file__).with_name("gym_worker.py"))


@register_reward
def reasoning_gym(attempt: Attempt) -> float:
    """The task's own scorer, on the answer in our format, or else on the whole reply."""
    reply = formatted_answer(attempt.response) or attempt.response.strip()
    # Not JSON, which would turn the tuples and sets that scorers compare into lists.
    entry = base64.b64encode(pickle.dumps(original_row(attempt.task))).decode()
    try:
        score = _worker.ask(reply, entry, seconds=TIME_LIMIT)
    except StartError as error:
        raise UserError(f'{error}. Try: pip install "agentrl-lab[reasoning-gym]"') from error
    if isinstance(score, str):
        raise UserError(score)
    return score or 0.0
