# A real model on public data: Granite learns to solve SVAMP's word problems with a calculator.
trainer: rl
model: ibm-granite/granite-4.0-350m
env: tools
steps: 36
data:
  train: svamp
reward: calculated_answer
system_prompt: "Solve the problem with the calculator. Then reply with only the number."
lora:
  rank: 16
# The untrained model almost never writes two operations, so RL alone cannot reward them.
warm_start:
  steps: 64
  data: svamp,story-problems
  batch_size: 16
  lr: 4.0e-4
rollout:
  prompts: 16
  # Equal episodes are computed once, so a large group costs little more.
  samples: 8
  max_new_tokens: 64
  max_turns: 3
optim:
  lr: 2.0e-5
  warmup: 2
eval:
  metric: lenient_accuracy
  limit: 300
