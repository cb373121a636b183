"""SVAMP (Patel et al., 2021): public word problems, with a reward that suits them.

The data is not bundled. It is `SVAMP.json` at https://github.com/arkilpatel/SVAMP.
"""

import re

from agentrl_lab.rewards import Attempt, grade_answer, register_reward

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?")


@register_reward
def calculated_answer(attempt: Attempt) -> dict[str, float]:
    """0.75 if the final reply's last number is the truth, and 1 if the strict grader agrees too.

    An episode with no tool result earns nothing. Otherwise the model soon stops calling its tool.

    `lenient_accuracy` accepts either reading, or a last tool result that is the truth, with or
    without a tool. So a model cannot raise that score by changing how it words its answer.
    """
    truth = attempt.task.ground_truth
    results = [message["content"] for message in attempt.messages if message["role"] == "tool"]
    strict, loose = grade_answer(attempt.response, truth), _ends_on(attempt.response, truth)
    computed = bool(results) and grade_answer(results[-1], truth)
    reward = 1.0 if strict else 0.75 * loose
    return {
        "reward": reward if results and attempt.finished else 0.0,
        "lenient_accuracy": float(strict or (loose and attempt.finished) or computed),
    }


def _ends_on(text: str, truth: str) -> bool:
    numbers = NUMBER.findall(text)
    return bool(numbers) and grade_answer(numbers[-1], truth)
