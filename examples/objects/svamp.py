"""Granite learns to solve word problems with a calculator: python svamp.py SVAMP.json [STEPS]"""

import sys

import torch

from agentrl_lab.envs import ToolEnv
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rl import ClippedLoss, RLTrainer, Rollouts
from agentrl_lab.tasks.svamp import calculated_answer
from agentrl_lab.tools import Toolbox, calculator

data, steps = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 48
SYSTEM = "Solve the problem with the calculator. Then reply with only the number."
toolbox = Toolbox([calculator])

policy = load_policy("ibm-granite/granite-4.0-350m")
policy.freeze("embed")  # few words occur in these problems, and this saves 1.2 GB
limits = {"group_size": 16, "temperature": 1.3, "max_new_tokens": 64, "max_turns": 3}
rollouts = Rollouts(data, lambda t: ToolEnv(t, toolbox, SYSTEM), [calculated_answer], **limits)
optimizer = torch.optim.Adam(policy.parameters(), 3e-6)
trainer = RLTrainer(policy, rollouts, loss=ClippedLoss(0.2), optimizer=optimizer)
for step in range(1, steps + 1):
    metrics = trainer.step()
    print(step, {name: round(metrics.get(name, 0), 3) for name in ("reward", "grad_norm")})
policy.save("runs/granite-svamp")
