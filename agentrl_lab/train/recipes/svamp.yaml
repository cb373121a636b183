# A real model on public data: Granite learns to solve SVAMP's word problems with a calculator.
trainer: rl
model: ibm-granite/granite-4.0-350m
env: tools
steps: 72
reward: calculated_answer
system_prompt: "Solve the problem with the calculator. Then reply with only the number."
rollout:
  prompts: 8
  samples: 8
  max_new_tokens: 64
  max_turns: 3
optim:
  lr: 3.0e-6
  warmup: 3
  schedule: linear
  # Few words occur in these problems, and this saves 1.2 GB.
  freeze: embed
  micro_batch_tokens: 1536
eval:
  metric: lenient_accuracy
  limit: 300
