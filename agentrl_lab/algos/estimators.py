"""Six ways from rewards to advantages, under OpenRLHF's names and with its order of steps.

1. Compare each reward with the others for its prompt, or leave it as it is.
2. Pay it at the last action, and charge every action its KL.
3. Add up what follows each action, with a critic's help or without.
4. Whiten over the whole batch, or not.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from agentrl_lab.algos.groups import (
    centred_advantages,
    group_norm_advantages,
    leave_one_out_advantages,
)


@dataclass(frozen=True)
class Estimator:
    """What one method does at steps 1, 3 and 4."""

    known_as: str
    within_group: Callable[[Tensor], Tensor] | None = None
    has_critic: bool = False
    whitens: bool = False


ESTIMATORS: dict[str, Estimator] = {
    "gae": Estimator("PPO", has_critic=True, whitens=True),
    "reinforce": Estimator("REINFORCE++", whitens=True),
    "reinforce_baseline": Estimator("REINFORCE++-baseline", centred_advantages, whitens=True),
    "rloo": Estimator("RLOO", leave_one_out_advantages),
    "group_norm": Estimator("GRPO", group_norm_advantages),
    "dr_grpo": Estimator("Dr. GRPO", centred_advantages),
}


def estimator_name(name: str) -> str:
    """OpenRLHF's name for an estimator, given that or its common one, however it is spelled."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalpha, text.lower())).replace("reinforcepp", "reinforce")

    if name in ESTIMATORS or re.search(r"[\d:]|\.py$", name):  # a user's own, such as grpo2
        return name
    for key, estimator in ESTIMATORS.items():
        if letters(name) in (letters(key), letters(estimator.known_as)):
            return key
    return name
